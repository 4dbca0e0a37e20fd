package e2e

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/sandbox/layer"
	"flint.example/flint/internal/testenv"
)

// e2bServer starts a server on a data folder below dir, and returns it with the variables of its clients.
func e2bServer(t *testing.T, dir string) (*exec.Cmd, string, []string) {
	server, url := startServer(t, dir, append(environment(t, dir, obey), "PATH=/usr/bin:/bin"))
	t.Cleanup(func() {
		// A server that is asked to stop leaves no sandbox behind.
		_ = server.Process.Signal(os.Interrupt)
		_ = server.Wait()
	})
	return server, url, []string{"FLINT_URL=" + url, "E2B_API_URL=" + url + "/e2b", "E2B_SANDBOX_URL=" + url + "/e2b/envd", "E2B_API_KEY=" + token}
}

// e2bFolder returns a folder for a server whose sandboxes have root file systems.
func e2bFolder(t *testing.T) string {
	if runtime.GOOS != "linux" {
		t.Skip("the accounts that E2B's clients expect exist only on Linux")
	}
	needNative(t, sandbox.Served)
	dir := t.TempDir()
	t.Cleanup(func() {
		if err := layer.RemoveAll(filepath.Join(dir, "data")); err != nil {
			t.Error(err)
		}
	})
	return dir
}

func TestE2BClients(t *testing.T) {
	clients := os.Getenv("FLINT_TEST_CLIENTS")
	if clients == "" {
		testenv.Lacks(t, "FLINT_TEST_CLIENTS does not name a folder with node_modules and venv, installed from e2e/clients")
	}
	node := testenv.Program(t, "node")
	testenv.Program(t, "/usr/bin/curl")
	if exec.Command("/usr/bin/python3", "-c", "import importlib.util as u; assert all(map(u.find_spec, ['pandas', 'matplotlib', 'pip']))").Run() != nil {
		testenv.Lacks(t, "/usr/bin/python3 lacks pandas, matplotlib or pip")
	}
	dir := e2bFolder(t)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello from the site") }))
	t.Cleanup(site.Close)
	_, _, env := e2bServer(t, dir)
	for name, argv := range map[string][]string{
		"JavaScript": {node, "--test-reporter=spec", "--test-force-exit", "clients/e2b.test.mjs"},
		"Python":     {filepath.Join(clients, "venv/bin/python"), "clients/e2b_test.py", "-v"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			defer cancel()
			cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
			cmd.Env = append([]string{"HOME=" + dir, "FLINT_TEST_CLIENTS=" + clients, "SITE=" + site.Listener.Addr().String()}, env...)
			out, err := cmd.CombinedOutput()
			if t.Logf("%s", out); err != nil {
				t.Fatal(err)
			}
		})
	}
}

// e2bCall sends a request with pairs of header names and values, and returns the answer's status and body.
func e2bCall(t *testing.T, method, url, body string, headers ...string) (int, string) {
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	answer, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	if err != nil {
		t.Fatal(err)
	}
	return answer.StatusCode, string(text)
}

// e2bSandbox makes a sandbox, and returns its id and the headers that reach it.
func e2bSandbox(t *testing.T, url string) (id string, headers []string) {
	status, body := e2bCall(t, http.MethodPost, url+"/e2b/sandboxes", `{"templateID":"base"}`, "X-API-Key", token)
	if status != http.StatusCreated {
		t.Fatal(body)
	}
	id = gjson.Get(body, "sandboxID").Str
	return id, []string{"E2b-Sandbox-Id", id, "X-Access-Token", gjson.Get(body, "envdAccessToken").Str}
}

func TestE2BAfterACrash(t *testing.T) {
	dir := e2bFolder(t)
	server, url, _ := e2bServer(t, dir)
	_, running := e2bSandbox(t, url)
	id, paused := e2bSandbox(t, url)
	e2bCall(t, http.MethodPost, url+"/e2b/envd/files?path=kept", "content", running...)
	e2bCall(t, http.MethodPost, url+"/e2b/sandboxes/"+id+"/pause", "", "X-API-Key", token)
	kill(server)

	_, url, _ = e2bServer(t, dir)
	if _, body := e2bCall(t, http.MethodGet, url+"/e2b/v2/sandboxes", "", "X-API-Key", token); gjson.Get(body, "#.state").Raw != `["paused","running"]` {
		t.Errorf("the states have changed: %s", body)
	}
	signature := sha256.Sum256([]byte("kept:read::" + running[3]))
	if _, body := e2bCall(t, http.MethodGet, url+"/files?path=kept&signature=v1_"+base64.RawStdEncoding.EncodeToString(signature[:]), ""); body != "content" {
		t.Errorf("a signed URL gives %q", body)
	}
	if status, body := e2bCall(t, http.MethodGet, url+"/e2b/envd/files?path=/etc/passwd", "", paused...); status != http.StatusBadGateway {
		t.Errorf("a paused sandbox answers: %s", body)
	}
}

func TestE2BRefusals(t *testing.T) {
	_, url, _ := e2bServer(t, e2bFolder(t))
	id, inside := e2bSandbox(t, url)
	_, body := e2bCall(t, http.MethodPost, url+"/api/flint/keys", `{"scopes":["sessions:*"]}`, "Authorization", "Bearer "+token)
	admin, unrelated := []string{"X-API-Key", token}, []string{"X-API-Key", gjson.Get(body, "token").Str}
	check := func(route, body string, headers []string, want int, says string) {
		t.Helper()
		method, path, _ := strings.Cut(strings.Replace(route, "ID", id, 1), " ")
		if status, answer := e2bCall(t, method, url+"/e2b"+path, body, headers...); status != want || !strings.Contains(answer, says) {
			t.Errorf("%s: got %d %.300s, want %d and %q", route, status, answer, want, says)
		}
	}
	for _, route := range []string{
		"POST /sandboxes", "POST /v2/sandboxes", "GET /sandboxes", "GET /v2/sandboxes", "GET /sandboxes/ID", "DELETE /sandboxes/ID",
		"POST /sandboxes/ID/connect", "POST /v2/sandboxes/ID/connect", "POST /sandboxes/ID/resume", "POST /sandboxes/ID/pause",
		"POST /sandboxes/ID/timeout", "POST /sandboxes/ID/fork", "POST /sandboxes/ID/snapshots", "GET /sandboxes/ID/metrics",
		"PUT /sandboxes/ID/network", "GET /snapshots", "DELETE /templates/a", "GET /templates/aliases/base",
	} {
		check(route, "{}", inside, 401, "E2B_API_KEY")
		check(route, "{}", unrelated, 403, "lacks the permission sandboxes:")
	}
	for _, route := range []string{
		"GET /health", "GET /files", "POST /files", "POST /process.Process/Start", "POST /process.Process/StreamInput",
		"POST /filesystem.Filesystem/Stat", "POST /execute", "GET /contexts", "POST /contexts", "DELETE /contexts/default",
	} {
		check(strings.Replace(route, " ", " /envd", 1), "{}", []string{"E2b-Sandbox-Id", id, "X-Access-Token", token}, 401, "not the access token")
	}

	with := func(headers ...string) []string { return slices.Concat(inside, headers) }
	form, rpc := with("Content-Type", "multipart/form-data; boundary=b"), with("Content-Type", "application/json")
	for _, c := range []struct {
		route, body string
		headers     []string
		status      int
		says        string
	}{
		{"POST /sandboxes", `{"timeout":`, admin, 400, "cannot be read"},
		{"POST /sandboxes", `{"timeout":-1}`, admin, 400, "timeout is from 0"},
		{"POST /sandboxes", `{"metadata":{"e2b:resume":""}}`, admin, 400, "reserved"},
		{"POST /sandboxes", `{"volumeMounts":[{"name":"a"}]}`, admin, 400, "volumeMounts"},
		{"POST /sandboxes", strings.Repeat(" ", 1<<20+1), admin, 413, "over"},
		{"POST /sandboxes/ID/timeout", `{}`, admin, 400, "needs a timeout"},
		{"POST /sandboxes/ID/fork", `{"count":21}`, admin, 400, "count"},
		{"GET /v2/sandboxes?limit=0", "", admin, 400, "limit"},
		{"GET /v2/sandboxes?state=dead", "", admin, 400, "state"},
		{"GET /v2/sandboxes?nextToken=x", "", admin, 400, "nextToken"},
		{"GET /v2/sandboxes?metadata=%25", "", admin, 400, "metadata"},
		{"GET /sandboxes", "", append(admin, "Origin", "https://other.example"), 403, "other sites"},
		{"POST /v3/templates", "", admin, 501, "does not serve"},
		{"GET /envd/files", "", with("E2b-Sandbox-Port", "8000"), 501, "getHost"},
		{"POST /envd/files?path=a", "old", inside, 200, "/home/user/a"},
		{"POST /envd/files?path=a", "--b\r\nContent-Disposition: form-data; name=file\r\n\r\ncut short", form, 400, "upload cannot be read"},
		{"POST /envd/files?path=a", "--b--\r\n", form, 400, "no field named file"},
		{"POST /envd/files?path=a", "is not compressed", with("Content-Encoding", "gzip"), 400, "gzip"},
		{"GET /envd/files?path=a", "", inside, 200, "old"},
		{"GET /envd/files?path=a%00", "", inside, 400, ""},
		{"GET /envd/files?path=/dev/zero", "", inside, 400, "regular"},
		{"POST /envd/files", "text", inside, 400, "path is empty"},
		{"POST /envd/filesystem.Filesystem/Stat", `{"path":1}`, rpc, 400, "invalid_argument"},
		{"POST /envd/filesystem.Filesystem/Stat", `{"a":[` + strings.Repeat("0,", 1_000_000) + `0]}`, rpc, 400, "JSON values"},
		{"POST /envd/filesystem.Filesystem/Stat", strings.Repeat(" ", 32<<20+100), rpc, 429, "larger than configured max 33554432 - unable to determine"},
		{"POST /envd/filesystem.Filesystem/ListDir", `{"path":"a"}`, rpc, 400, "not a directory"},
		{"POST /envd/filesystem.Filesystem/GetWatcherEvents", `{}`, rpc, 404, "no watcher"},
		{"POST /envd/process.Process/SendSignal", `{"signal":"SIGNAL_SIGKILL"}`, rpc, 404, "no process"},
		{"POST /envd/execute", `{"code":"1","env_vars":{"a=":""}}`, inside, 400, "variable"},
		{"POST /envd/contexts", `{"cwd":"a"}`, inside, 400, "not a folder"},
	} {
		check(c.route, c.body, c.headers, c.status, c.says)
	}
}
