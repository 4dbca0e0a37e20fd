package tool

import (
	"bytes"
	"fmt"
	"image"
	_ "image/gif"
	_ "image/jpeg"
	"image/png"
	"io"
	"net/http"
	"sync"

	_ "golang.org/x/image/webp"

	"flint.example/flint/internal/model"
)

// An image that a provider refuses would fail every later request, so these are the strictest
// providers' limits: 5 MB as base64, and 8,000 pixels a side.
const (
	maxImageBytes = 3600 << 10
	maxImageSide  = 8000
	// maxImagePixels bounds the memory that decoding takes.
	maxImagePixels = 25_000_000
	// maxJPEGScans bounds the time: a scan of a few bytes can pass over every pixel. Encoders write about ten.
	maxJPEGScans = 64
	// jpegScan is a scan's marker and the first byte of its header's length.
	jpegScan = "\xff\xda\x00"
)

// decoding lets one image at a time take up its full size in memory.
var decoding sync.Mutex

// imageType names the format of a file that starts as a picture does, or returns "".
func imageType(start []byte) string {
	switch mediaType := http.DetectContentType(start); mediaType {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return mediaType
	}
	return ""
}

func readImage(r io.Reader, path, mediaType string) (Output, error) {
	data, err := readAtMost(r, path, maxImageBytes)
	if err != nil {
		return Output{}, err
	}
	picture := model.Image{MediaType: mediaType, Data: data}
	size, err := vetImage(&picture)
	if err != nil {
		return Output{}, invalid("%s cannot be shown: %w", showPath(path), err)
	}
	return Output{Text: note("", "An image of %d×%d pixels.", size.X, size.Y), Images: []model.Image{picture}}, nil
}

// vetImage decodes a whole picture to prove it sound. Not every provider takes a GIF, so it turns
// one into a PNG of its first frame.
func vetImage(picture *model.Image) (image.Point, error) {
	config, _, err := image.DecodeConfig(bytes.NewReader(picture.Data))
	size := image.Pt(config.Width, config.Height)
	if err == nil && (max(size.X, size.Y) > maxImageSide || size.X*size.Y > maxImagePixels) {
		return size, fmt.Errorf("it has %d×%d pixels, and the limit is %d a side and %d million in all. Scale or crop it first",
			size.X, size.Y, maxImageSide, maxImagePixels/1_000_000)
	}
	if picture.MediaType == "image/jpeg" && bytes.Count(picture.Data, []byte(jpegScan)) > maxJPEGScans {
		return size, fmt.Errorf("it is a JPEG of more than %d scans. Save it again first", maxJPEGScans)
	}
	decoding.Lock()
	defer decoding.Unlock()
	decoded, format, err := image.Decode(bytes.NewReader(picture.Data))
	if err != nil {
		return size, fmt.Errorf("it is not a sound %s: %w", picture.MediaType, err)
	}
	if format != "gif" {
		return size, nil
	}
	var frame bytes.Buffer
	if err := png.Encode(&frame, decoded); err != nil {
		return size, err
	}
	if frame.Len() > maxImageBytes {
		return size, fmt.Errorf("as a PNG it is larger than the limit of %d KiB", maxImageBytes>>10)
	}
	*picture = model.Image{MediaType: "image/png", Data: frame.Bytes()}
	return size, nil
}
