//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"flint.example/flint/internal/model/provider"
)

const (
	actionTimeout = 2 * time.Minute
	apiPrefix     = "/api/flint"
)

// stage is a server that holds n of everything, with the mock that stands for all that it calls.
type stage struct {
	flintServer
	*server
	n         int
	mock      *growthMock
	variables map[string]string
	// checked is the number of each session's last event that was searched for a failed call.
	checked map[string]string
}

func (b *bench) onStage(ctx context.Context, n int, use func(context.Context, *stage) error) error {
	s := &stage{flintServer: flintServer{b}, n: n, mock: newGrowthMock(n), checked: map[string]string{}}
	defer s.mock.Close()
	_, err := b.serve(ctx, stageServer{s.flintServer, s.mock}, newModel(longTask(n), 1), func(ctx context.Context, running *server) (float64, error) {
		s.server = running
		s.variables = map[string]string{"N": strconv.Itoa(n), "DIR": s.dir, "PORT": s.port, "MOCK": s.mock.URL, "LONG": s.model.baseURL(), "ARCH": runtime.GOARCH}
		s.mock.serveRepositories(s.dir)
		build := exec.CommandContext(ctx, "go", "build", "-o", s.dir+"/example/", "flint.example/flint/extensions/example")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		_, err := output(build)
		if err := errors.Join(err, os.Mkdir(s.dir+"/bin", 0o755), os.Symlink(s.cmd.Path, s.dir+"/bin/flint")); err != nil {
			return 0, err
		}
		return 0, use(ctx, s)
	})
	return err
}

// stageServer is `flint serve` with every address outside it pointed at the mock.
type stageServer struct {
	flintServer
	mock *growthMock
}

func (f stageServer) command(ctx context.Context, s *server) (*exec.Cmd, error) {
	cmd, err := f.flintServer.command(ctx, s)
	for _, name := range provider.Names() {
		cmd.Env = append(cmd.Env, strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"_BASE_URL="+f.mock.URL+"/v1")
	}
	cmd.Env = append(cmd.Env, "SEARXNG_URL="+f.mock.URL, "HF_ENDPOINT="+f.mock.URL, "DOCKER_HOST=unix://"+s.dir+"/no-docker",
		"FLINT_PREVIEW_DOMAIN=preview.localhost", "FLINT_MODEL=")
	return cmd, err
}

var requestForm = regexp.MustCompile(`^(GET|PUT|POST|PATCH|DELETE) (\S+) ?(.*)$`)

// perform carries out repetition i of an action, and returns its milliseconds.
func (s *stage) perform(ctx context.Context, a action, i int) (took float64, err error) {
	ctx, stop := context.WithTimeout(ctx, actionTimeout)
	defer stop()
	text := fill(a.text, s.n, i, s.variables)
	out := &watched{until: fill(a.until, s.n, i, s.variables), stop: stop}
	words, request := strings.SplitN(text, " ", 4), requestForm.FindStringSubmatch(text)
	switch {
	case words[0] == "tool" && len(words) == 4:
		out.text, took, err = s.callTool(ctx, words[1], words[2], words[3])
	case words[0] == "page":
		took, err = s.showPage(ctx, words[1], out.until)
		out.until = ""
	case request != nil:
		took, err = timeCall(func() error { return s.request(ctx, request[1], request[2], request[3], out) })
	default:
		took, err = timeCall(func() error { return s.shell(ctx, text, out) })
	}
	if out.seen() {
		err = nil
	} else if status := gjson.GetBytes(out.text, "status").Str; err == nil && (out.until != "" || status == "error" || status == "failed") {
		err = errors.New("wrong answer")
	}
	if err != nil {
		return 0, fmt.Errorf("%s with %d: %.100s: %w: %.400s", a.place, s.n, text, err, out.text)
	}
	if a.path != "" {
		s.variables[a.variable] = gjson.GetBytes(out.text, a.path).String()
	} else if a.variable != "" {
		s.variables[a.variable] = string(bytes.TrimSpace(out.text))
	}
	return took, nil
}

// watched collects an output, and stops its source once it holds the text until.
type watched struct {
	text  []byte
	until string
	stop  func()
}

func (w *watched) seen() bool { return w.until != "" && bytes.Contains(w.text, []byte(w.until)) }

func (w *watched) Write(p []byte) (int, error) {
	if w.text = append(w.text, p...); w.seen() {
		w.stop()
	}
	return len(p), nil
}

// request sends a body, or the file that follows an @. A route under /auth or /me is called with the cookie of the last login.
func (s *stage) request(ctx context.Context, method, path, body string, out io.Writer) error {
	if name, ok := strings.CutPrefix(body, "@"); ok {
		content, err := os.ReadFile(filepath.Join(s.dir, name))
		if body = string(content); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://127.0.0.1:"+s.port+fullPath(path), strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Flint-Workspace", req.URL.Query().Get("workspace"))
	if strings.HasPrefix(path, "/auth/") || strings.HasPrefix(path, "/me/") {
		req.Header.Set("Cookie", s.variables["COOKIE"])
		req.Header.Set("Flint-CSRF", s.variables["CSRF"])
	} else {
		req.Header.Set("Authorization", "Bearer "+s.token)
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	for _, c := range resp.Cookies() {
		s.variables["COOKIE"] = c.Name + "=" + c.Value
	}
	if _, err = io.Copy(out, resp.Body); err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		err = errors.New(resp.Status)
	}
	return err
}

// fullPath puts a path under the API's prefix, unless it starts with two slashes.
func fullPath(path string) string {
	if strings.HasPrefix(path, "//") {
		return path[1:]
	}
	return apiPrefix + path
}

// shell runs a script that has the server's variables, its address and its flint.
func (s *stage) shell(ctx context.Context, script string, out io.Writer) error {
	env := append([]string{"FLINT_URL=http://127.0.0.1:" + s.port}, s.cmd.Env...)
	cmd := s.bench.command(ctx, s.dir, append(env, "PATH="+s.dir+"/bin:/usr/bin:/bin"), "bash", "-ec", script)
	var stderr strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = out, &stderr, time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, tail(stderr.String()))
	}
	return nil
}

var eventNumber = regexp.MustCompile(`(?m)^id: (\d+)`)

// callTool has the model call a tool, and times that from the model's call to its next request.
func (s *stage) callTool(ctx context.Context, session, name, arguments string) (result []byte, took float64, err error) {
	var turn flintResult
	var events bytes.Buffer
	path := "/sessions/" + session
	err = errors.Join(s.call(ctx, http.MethodPost, apiPrefix+path+"/messages", `{"text":`+quote(callMark+name+" "+arguments)+`}`, &turn),
		s.request(ctx, http.MethodGet, path+"/events?follow=false&after=0"+s.checked[session], "", &events))
	for _, m := range eventNumber.FindAllSubmatch(events.Bytes(), -1) {
		s.checked[session] = string(m[1])
	}
	text, elapsed := s.mock.lastCall()
	if err == nil && (turn.Status != "done" || bytes.Contains(events.Bytes(), []byte(`"isError":true`))) {
		err = fmt.Errorf("the call failed, in a turn with %s", turn.answer())
	}
	return []byte(text), milliseconds(elapsed), err
}

// showPage times a page of the workbench, which the browser of the session "workbench" has open.
func (s *stage) showPage(ctx context.Context, path, until string) (float64, error) {
	script, err := growthFiles.ReadFile("growth/page.js")
	if err != nil {
		return 0, err
	}
	call := fmt.Sprintf("await (%s)(%s, %s)", strings.Replace(string(script), "export default ", "", 1), quote(path), quote(until))
	result, _, err := s.callTool(ctx, "workbench", "browser", `{"action":"evaluate","script":`+quote(call)+`}`)
	var took float64
	if _, scanErr := fmt.Sscan(string(result[bytes.LastIndexByte(result, '\n')+1:]), &took); err != nil || scanErr != nil {
		return 0, errors.Join(err, errors.New(string(result)))
	}
	return took, nil
}
