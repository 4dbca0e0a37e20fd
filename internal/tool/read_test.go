package tool

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"strings"
	"testing"
)

func TestReadInParts(t *testing.T) {
	b := newBox(t)
	b.put("a", "\ufeffone\r\ntwo\nthree")
	b.says("read", `{"path":"a"}`, "one\r\ntwo\nthree")
	b.says("read", `{"path":"a","offset":2,"limit":1}`, "two\n[Lines 2 to 2. For more, read with offset 3.]\n")
	b.says("read", `{"path":"a","offset":3,"limit":1}`, "three")
	b.fails("read", `{"path":"a","offset":4}`, "which has 3 lines")
	b.fails("read", `{"path":"."}`, "is a directory")
	for content, want := range map[string]string{
		"":                          "[The file is empty.]\n",
		"caf\xe9\n":                 "caf\ufffd\n[The file is not valid UTF-8*",
		strings.Repeat("x\n", 2001): "*x\n[Lines 1 to 2000. For more, read with offset 2001.]\n",
		strings.Repeat("€", 650_000) + "\nafter":            "€*€[… cut: this line has 1950001 bytes]\nafter",
		strings.Repeat(strings.Repeat("x", 1023)+"\n", 100): "*x\n[Lines 1 to 48. For more, read with offset 49.]\n",
	} {
		b.put("a", content)
		b.says("read", `{"path":"a"}`, want)
	}
	b.put("a", "\x7fELF\x00")
	b.fails("read", `{"path":"a"}`, "NUL bytes")
}

func encoded(t *testing.T, width, height int, encode func(io.Writer, image.Image) error) string {
	var file strings.Builder
	if err := encode(&file, image.NewGray(image.Rect(0, 0, width, height))); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestImagesGoByTheirRealType(t *testing.T) {
	b := newBox(t)
	onePixel, _ := base64.StdEncoding.DecodeString("UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==")
	for content, format := range map[string]string{
		encoded(t, 1, 1, png.Encode): "png",
		encoded(t, 1, 1, func(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, nil) }): "jpeg",
		encoded(t, 1, 1, func(w io.Writer, m image.Image) error { return gif.Encode(w, m, nil) }):  "png",
		string(onePixel): "webp",
	} {
		b.put("a.txt", content)
		out, err := b.run("read", `{"path":"a.txt"}`)
		if err != nil || len(out.Images) != 1 {
			t.Fatalf("%s: %v, %q", format, err, out.Text)
		}
		if _, got, _ := image.Decode(bytes.NewReader(out.Images[0].Data)); got != format || out.Images[0].MediaType != "image/"+format {
			t.Errorf("%s is sent as %s, labelled %s", format, got, out.Images[0].MediaType)
		}
	}
	b.put("a.png", "<svg></svg>")
	b.says("read", `{"path":"a.png"}`, "<svg></svg>")
}

func TestAnImageThatAProviderWouldRefuseStaysOutOfHistory(t *testing.T) {
	b := newBox(t)
	sound := encoded(t, 50, 50, png.Encode)
	photo := encoded(t, 1, 1, func(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, nil) })
	for content, want := range map[string]string{
		encoded(t, 10, 8340, png.Encode):               "10×8340",
		sound[:len(sound)-20]:                          "not a sound image/png",
		photo + strings.Repeat("\xff\xda\x00\x08", 64): "more than 64 scans",
		sound[:10]: "not a sound image/png",
		sound + strings.Repeat(" ", maxImageBytes): "limit of 3600 KiB",
	} {
		b.put("a.png", content)
		b.fails("read", `{"path":"a.png"}`, want)
	}
}
