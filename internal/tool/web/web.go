// Package web owns the tools that search the web and fetch from it, and the way in which a tool
// makes HTTP requests under its session's network grant.
package web

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"flint.example/flint/internal/intake"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/tool"
)

const (
	maxURLBytes    = 8 << 10
	maxHeaderBytes = 64 << 10
	// maxBodyBytes bounds an answer after decompression.
	maxBodyBytes = 8 << 20
	// maxReasonBytes bounds what is quoted of a refusal.
	maxReasonBytes = 1 << 10
	userAgent      = "Flint"
)

// Tools returns fetch and websearch. The search engine is read from getenv at each call.
func Tools(getenv func(string) string) []tool.Tool {
	tools := []tool.Tool{
		tool.New("fetch", fetchDescription, runFetch),
		tool.New("websearch", searchDescription, func(ctx context.Context, _ tool.Env, args searchArguments) (tool.Output, error) {
			return runSearch(ctx, getenv, args)
		}),
	}
	for i := range tools {
		tools[i].External, tools[i].Repeatable = true, true
	}
	return tools
}

// ParseURL accepts a model's address if it is an http:// or https:// URL.
func ParseURL(address string) (*url.URL, error) {
	if len(address) > maxURLBytes {
		return nil, problem.New(problem.Invalid, "the URL is longer than %d bytes", maxURLBytes)
	}
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, problem.New(problem.Invalid, "%.200q is not an http:// or https:// URL", address)
	}
	return u, nil
}

// Transport sends every request to the caller's egress proxy, and keeps no connection.
func Transport(caller tool.Caller) *http.Transport {
	return &http.Transport{
		// The name is never looked up: it only makes the transport speak to a proxy.
		Proxy:                  http.ProxyURL(&url.URL{Scheme: "http", Host: "egress.invalid"}),
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return caller.Connect(ctx), nil },
		OnProxyConnectResponse: func(_ context.Context, _ *url.URL, _ *http.Request, r *http.Response) error { return Refusal(r) },
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// Refusal returns the reason for which the egress proxy did not open a tunnel, or nil if it did.
func Refusal(answer *http.Response) error {
	if answer.StatusCode == http.StatusOK {
		return nil
	}
	// What could be read is all the reason there is.
	reason, _ := io.ReadAll(io.LimitReader(answer.Body, maxReasonBytes))
	return problem.New(problem.Forbidden, "%s: %s", answer.Status, strings.TrimSpace(string(reason)))
}

// reply is a whole answer, from the URL at which the redirects ended.
type reply struct {
	url    *url.URL
	status int
	header http.Header
	body   []byte
}

func (r reply) ok() bool { return r.status >= http.StatusOK && r.status < http.StatusMultipleChoices }

// receive makes a request. Its errors leave out the URL, which may hold a password.
func receive(client *http.Client, request *http.Request) (reply, error) {
	request.Header.Set("User-Agent", userAgent)
	answer, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return reply{}, err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(io.LimitReader(intake.Body(request.Context(), answer.Body), maxBodyBytes+1))
	if len(body) > maxBodyBytes {
		err = problem.New(problem.TooLarge, "the answer is larger than the limit of %d MiB", maxBodyBytes>>20)
	}
	return reply{answer.Request.URL, answer.StatusCode, answer.Header, body}, err
}
