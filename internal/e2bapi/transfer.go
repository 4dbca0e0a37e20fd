package e2bapi

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/problem"
)

// pieceBytes is how much of a download goes to the client at once.
const pieceBytes = 256 << 10

func download(w http.ResponseWriter, r *http.Request, v *visit) error {
	u, err := v.account(r.Context())
	if err != nil {
		return err
	}
	name := u.resolve(r.URL.Query().Get("path"))
	if r.Header.Get("Range") != "" {
		return downloadRange(w, r, u, name)
	}
	content, err := u.Read(r.Context(), name)
	if err != nil {
		return err
	}
	defer content.Close()
	// The length stays unsaid: a file may grow meanwhile, and those of /proc claim none.
	describeDownload(w.Header(), name)
	if _, err := io.CopyBuffer(struct{ io.Writer }{w}, pieces{content}, make([]byte, pieceBytes)); err != nil {
		panic(http.ErrAbortHandler) // The client must not take a part for the whole.
	}
	return nil
}

func downloadRange(w http.ResponseWriter, r *http.Request, u account, name string) error {
	file, err := u.Open(r.Context(), name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		describeDownload(w.Header(), name)
		http.ServeContent(w, r, "", info.ModTime, io.NewSectionReader(file, 0, info.Size))
	}
	return err
}

// describeDownload keeps a browser from running a sandbox's file in the API's origin.
func describeDownload(h http.Header, name string) {
	kind := mime.TypeByExtension(path.Ext(name))
	if class, format, _ := strings.Cut(kind, "/"); class != "image" && class != "audio" && class != "video" || strings.Contains(format, "xml") {
		kind = "application/octet-stream"
	}
	h.Set("Content-Type", kind)
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	h.Set("Content-Security-Policy", "sandbox")
	h.Set("Accept-Ranges", "bytes")
}

type written struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Path string `json:"path"`
}

// errUpload does not wrap its cause, as one that matches io.EOF would pass for the end of the file.
func errUpload(cause error) error {
	return problem.New(problem.Invalid, "the upload cannot be read: %s", cause)
}

// upload writes the body as one file, or each file of a form.
func upload(w http.ResponseWriter, r *http.Request, v *visit) error {
	u, err := v.account(r.Context())
	if err != nil {
		return err
	}
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		if r.Body, err = gzip.NewReader(r.Body); err != nil {
			return errUpload(err)
		}
	default:
		return problem.New(problem.Invalid, "an upload is encoded with gzip or not at all: not %.64q", encoding)
	}
	files := []written{}
	write := func(name string, content io.Reader) error {
		if name = cmp.Or(r.URL.Query().Get("path"), name); name == "" {
			return problem.New(problem.Invalid, "%w", errNoPath)
		}
		name = u.resolve(name)
		files = append(files, written{path.Base(name), "file", name})
		return u.Write(r.Context(), name, pieces{uploaded{content}})
	}
	if strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "multipart/") {
		err = eachFile(r, write)
	} else {
		err = write("", r.Body)
	}
	if err == nil {
		respond(w, http.StatusOK, files)
	}
	return err
}

// lookAhead reads up to lookBytes of a form, in steps of lookStep.
const lookBytes, lookStep = 32 << 20, 64 << 10

var errManyFiles = problem.New(problem.TooLarge, "an upload has at most %d files", maxEntries)

// lookAhead refuses a form of very many small parts before any is written, which takes far longer than
// reading them. It stops as soon as the parts are too large to be too many within lookBytes.
func lookAhead(r *http.Request) error {
	_, fields, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // The form's reader reports a bad one.
	delimiter := []byte("--" + fields["boundary"] + "\r\n")
	var ahead bytes.Buffer
	for parts, more := 0, true; more && parts >= ahead.Len()/(lookBytes/maxEntries); {
		from := max(ahead.Len()-len(delimiter)+1, 0)
		_, err := io.CopyN(&ahead, uploaded{r.Body}, lookStep)
		if more = err == nil; !more && !errors.Is(err, io.EOF) {
			return err
		}
		if parts += bytes.Count(ahead.Bytes()[from:], delimiter); parts > maxEntries {
			return errManyFiles
		}
	}
	r.Body = io.NopCloser(io.MultiReader(&ahead, r.Body))
	return nil
}

func eachFile(r *http.Request, write func(name string, content io.Reader) error) error {
	if err := lookAhead(r); err != nil {
		return err
	}
	form, err := r.MultipartReader()
	if err != nil {
		return errUpload(err)
	}
	for count := 0; ; {
		part, err := form.NextRawPart()
		switch {
		case err == io.EOF && count > 0: // A form that is cut short gives a wrapped EOF.
			return nil
		case err == io.EOF:
			return errUpload(errors.New("its form has no field named file"))
		case err != nil:
			return errUpload(err)
		case part.FormName() != "file":
			continue
		case count == maxEntries:
			return errManyFiles
		}
		// FileName would drop the folders, and FormName has parsed the header without an error.
		_, fields, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if err := write(fields["filename"], part); err != nil {
			return err
		}
		count++
	}
}

// pieces fills each read, as a form yields 4 KiB at a time and every piece costs a message.
type pieces struct{ io.Reader }

func (p pieces) Read(buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = p.Reader.Read(buffer[n:])
		n += more
	}
	return n, err
}

// uploaded marks the errors of a body as the client's.
type uploaded struct{ io.Reader }

func (u uploaded) Read(buffer []byte) (int, error) {
	n, err := u.Reader.Read(buffer)
	if err != nil && err != io.EOF { //nolint:errorlint // Only the bare one is a clean end.
		err = errUpload(err)
	}
	return n, err
}

// signed serves a URL that a client has signed with a sandbox's token. Pages of any site may use
// it, as it carries all of its authority itself.
func (a *api) signed(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	operation, transfer := "read", download
	switch r.Method {
	case http.MethodGet, http.MethodHead:
	case http.MethodPost:
		operation, transfer = "write", upload
	case http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Headers", "Content-Type, Content-Encoding, Range")
		respond(w, http.StatusNoContent, nil)
		return nil
	default:
		return problem.New(notServed, "a signed URL takes GET or POST")
	}
	id, token, err := a.signer(r, operation)
	if err != nil {
		return err
	}
	// The other node sets the headers too.
	header := w.Header().Clone()
	if clear(w.Header()); a.Forwarded != nil && a.Forwarded(w, r, id) {
		return nil
	}
	maps.Copy(w.Header(), header)
	ctx, box, err := a.byToken(r.Context(), id, token)
	if err != nil {
		return err
	}
	return a.enter(w, r.WithContext(ctx), box, r.URL.Query().Get("username"), transfer)
}

// signer finds the sandbox whose token made a URL's signature, as the URL does not name it.
func (a *api) signer(r *http.Request, operation string) (id, token string, err error) {
	query := r.URL.Query()
	expiry, err := number(r, "signature_expiration", time.Now().Unix())
	// With a colon in the user's name, the signed text could be read as another path and operation.
	if err != nil || expiry < time.Now().Unix() || strings.Contains(query.Get("username"), ":") || query.Get("signature") == "" {
		return "", "", problem.New(unauthenticated, "the URL's signature is missing, malformed or has expired")
	}
	before, after := query.Get("path")+":"+operation+":"+query.Get("username")+":", ""
	if query.Has("signature_expiration") {
		after = ":" + query.Get("signature_expiration")
	}
	// A plus sign that was not escaped arrives as a space.
	signature := strings.ReplaceAll(query.Get("signature"), " ", "+")
	select {
	case a.searching <- struct{}{}:
		defer func() { <-a.searching }()
	case <-r.Context().Done():
		return "", "", r.Context().Err()
	}
	id, token, err = a.Cloud.FindToken(r.Context(), func(token string) bool {
		sum := sha256.Sum256([]byte(before + token + after))
		return auth.Same(signature, "v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))
	})
	if err == nil && id == "" {
		err = problem.New(unauthenticated, "no sandbox's token has signed this URL")
	}
	return id, token, err
}
