package web

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"flint.example/flint/internal/intake"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/tool"
)

const (
	// fetchTimeout leaves time for a person to approve the host.
	fetchTimeout = 2 * time.Minute
	maxRedirects = 10
)

//go:embed fetch.md
var fetchDescription string

type fetchArguments struct {
	URL    string `json:"url" jsonschema:"An http:// or https:// URL."`
	Offset int    `json:"offset,omitempty" jsonschema:"Where to go on in a long text, as the last part's note says."`
	Raw    bool   `json:"raw,omitempty" jsonschema:"Return a page's HTML instead of Markdown."`
}

func runFetch(ctx context.Context, env tool.Env, args fetchArguments) (tool.Output, error) {
	target, err := ParseURL(args.URL)
	if err != nil {
		return tool.Output{}, err
	}
	download, stop := intake.WithTimeout(ctx, fetchTimeout, fmt.Errorf("it ran past the timeout of %s", fetchTimeout))
	defer stop()
	request, err := http.NewRequestWithContext(download, http.MethodGet, target.String(), nil)
	if err != nil {
		return tool.Output{}, err
	}
	request.Header.Set("Accept", "text/markdown, text/html;q=0.9, */*;q=0.8")
	answer, err := receive(&http.Client{Transport: Transport(env.Caller()), CheckRedirect: follow}, request)
	if err != nil {
		return tool.Output{}, problem.New(problem.Unavailable, "cannot fetch from %s: %w", target.Host, err)
	}
	out, err := present(ctx, answer, args)
	if final := answer.url.String(); final != target.String() {
		out.Text = fmt.Sprintf("[Redirected to %s]\n%s", final, out.Text)
	}
	if !answer.ok() {
		err = problem.New(problem.Unavailable, "the answer for %s is %d %s", answer.url.Host, answer.status, http.StatusText(answer.status))
	}
	return out, err
}

func follow(next *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	// The URL that redirected may hold a secret.
	next.Header.Del("Referer")
	_, err := ParseURL(next.URL.String())
	return err
}

// present turns an answer into a result, going by its content where the server's word is doubtful.
func present(ctx context.Context, answer reply, args fetchArguments) (tool.Output, error) {
	if coding := answer.header.Get("Content-Encoding"); coding != "" && coding != "identity" {
		return tool.Output{}, problem.New(problem.Invalid, "the answer is compressed as %.20q, which was not asked for", coding)
	}
	sniffed := http.DetectContentType(answer.body)
	contentType := strings.ToLower(cmp.Or(answer.header.Get("Content-Type"), sniffed))
	if strings.HasPrefix(sniffed, "image/") && !utf8.Valid(answer.body) {
		picture, err := tool.Image(answer.body)
		if err != nil {
			return tool.Output{}, problem.New(problem.Invalid, "the image cannot be shown: %w", err)
		}
		return tool.Output{Text: "[An image.]\n", Images: []model.Image{picture}}, nil
	}
	text, err := decode(answer.body, contentType)
	if err != nil || sniffed == "application/pdf" {
		return tool.Output{}, problem.New(problem.Invalid, "the answer is %d bytes of %.60q, which is neither text nor an image", len(answer.body), contentType)
	}
	if !args.Raw && (strings.HasPrefix(contentType, "text/html") || strings.HasPrefix(contentType, "application/xhtml")) {
		if text, err = toMarkdown(ctx, page{URL: answer.url.String(), HTML: text}); err != nil {
			return tool.Output{}, problem.New(problem.Invalid, "the page was not turned into Markdown: %w. Set raw for its HTML", err)
		}
	}
	text, err = tool.Part(cmp.Or(text, "[The answer has no text.]\n"), args.Offset)
	return tool.Output{Text: text}, err
}

// decode returns a body as UTF-8. The library guesses from the first KiB alone, so a guess gives
// way to a body that is sound UTF-8 throughout.
func decode(body []byte, contentType string) (text string, err error) {
	text = string(body)
	if encoding, _, certain := charset.DetermineEncoding(body, contentType); certain || !utf8.Valid(body) {
		text, err = encoding.NewDecoder().String(text)
	}
	if strings.Contains(text, "\x00") {
		return "", errors.New("it holds NUL bytes")
	}
	return strings.TrimPrefix(text, "\ufeff"), err
}
