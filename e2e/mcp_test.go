package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"flint.example/flint/internal/apikey"
	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/mcpclient"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/testenv"
)

// mcpPackage returns node, and the program of one of the packages in e2e/clients/mcp.
func mcpPackage(t *testing.T, name string) (node, program string) {
	program = filepath.Join(os.Getenv("FLINT_TEST_CLIENTS"), "mcp", "node_modules", "@modelcontextprotocol", name, "dist", "index.js")
	if _, err := os.Stat(program); err != nil {
		testenv.Lacks(t, "FLINT_TEST_CLIENTS does not name a folder with mcp/node_modules, installed from e2e/clients/mcp")
	}
	return testenv.Program(t, "node"), program
}

// mcpRun runs a program that must succeed, and returns all that it prints.
func mcpRun(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, env, time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", argv[1:], err, out)
	}
	return string(out)
}

// The scenarios left out need elicitation, or grants of OAuth that are extensions. One more,
// auth/2025-03-26-oauth-metadata-backcompat, names an issuer other than its own, which RFC 8414 has a client refuse.
func TestMCPClientConformance(t *testing.T) {
	node, suite := mcpPackage(t, "conformance")
	driver, _ := filepath.Abs("clients/mcp/client.mjs")
	for _, scenario := range strings.Fields(`initialize tools_call sse-retry
		auth/metadata-default auth/metadata-var1 auth/metadata-var2 auth/metadata-var3 auth/basic-cimd auth/pre-registration
		auth/scope-from-www-authenticate auth/scope-from-scopes-supported auth/scope-omitted-when-undefined auth/scope-step-up auth/scope-retry-limit
		auth/token-endpoint-auth-basic auth/token-endpoint-auth-post auth/token-endpoint-auth-none
		auth/2025-03-26-oauth-endpoint-fallback
		auth/resource-mismatch auth/offline-access-scope auth/offline-access-not-supported`) {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			out := mcpRun(t, dir, environment(t, dir, obey), node, suite, "client", "--scenario", scenario, "--command", node+" "+driver)
			if !strings.Contains(out, "OVERALL: PASSED") {
				t.Error(out)
			}
		})
	}
}

// The scenarios left out need the suite's own tools, or resources, prompts, completions or logging.
func TestMCPServerConformance(t *testing.T) {
	node, suite := mcpPackage(t, "conformance")
	dir := t.TempDir()
	_, address, _ := e2bServer(t, dir)
	target, _ := url.Parse(address)
	// The suite cannot send a token.
	withToken := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
		// An answer that starts before the proxy has seen the body's end would close it, and break the exchange.
		body, _ := io.ReadAll(r.In.Body)
		r.Out.Body = io.NopCloser(bytes.NewReader(body))
		r.Out.Header.Set("Authorization", "Bearer "+token)
	}})
	defer withToken.Close()
	for _, scenario := range []string{"server-initialize", "ping", "tools-list", "dns-rebinding-protection"} {
		if out := mcpRun(t, dir, nil, node, suite, "server", "--scenario", scenario, "--url", withToken.URL+"/mcp"); !strings.Contains(out, " 0 failed, 0 warnings") {
			t.Error(out)
		}
	}
}

func TestMCPServerWithItsOwnSDK(t *testing.T) {
	node, _ := mcpPackage(t, "conformance")
	testenv.Program(t, "/usr/bin/python3")
	for _, way := range []string{"embedded", "against a server", "over HTTP"} {
		t.Run(way, func(t *testing.T) {
			dir := e2bFolder(t)
			env := append(environment(t, dir, obey), "FLINT_TEST_CLIENTS="+os.Getenv("FLINT_TEST_CLIENTS"))
			if way != "embedded" {
				if _, address, _ := e2bServer(t, dir); way == "over HTTP" {
					env = append(env, "FLINT_MCP="+address+"/mcp")
				}
			}
			mcpRun(t, "", env, node, "--test-reporter=spec", "clients/mcp/server.test.mjs")
		})
	}
}

func TestMCPEndpointBoundsValues(t *testing.T) {
	_, address, _ := e2bServer(t, t.TempDir())
	status, body := e2bCall(t, http.MethodPost, address+"/mcp", `{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":[`+strings.Repeat("0,", 1_000_000)+`0]}}`,
		"Authorization", "Bearer "+token, "Accept", "application/json, text/event-stream")
	if status != http.StatusBadRequest || !strings.Contains(body, "JSON values") {
		t.Errorf("got %d %.300s", status, body)
	}
}

func TestMCPEndpointHeedsPermissions(t *testing.T) {
	_, address, _ := e2bServer(t, t.TempDir())
	reader, err := connect(t, address).CreateKey(auth.With(t.Context(), auth.Admin), apikey.KeyRequest{Scopes: []string{"sandboxes:read"}}, "")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		token, workspace, tool string
		status                 int
		want                   string
	}{
		{"", "", "sandbox_list", http.StatusUnauthorized, "unauthenticated"},
		{"wrong", "", "sandbox_list", http.StatusUnauthorized, "unauthenticated"},
		{reader.Token, "", "sandbox_list", http.StatusOK, `"items":[]`},
		{reader.Token, "", "sandbox_create", http.StatusOK, "lacks the permission sandboxes:create"},
		{reader.Token, "", "agent_list", http.StatusOK, "lacks the permission agents:view"},
		{reader.Token, "other", "sandbox_list", http.StatusOK, "lacks the permission workspaces:any"},
	} {
		status, body := e2bCall(t, http.MethodPost, address+"/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"`+c.tool+`"}}`,
			"Authorization", "Bearer "+c.token, "Flint-Workspace", c.workspace, "Accept", "application/json, text/event-stream")
		if status != c.status || !strings.Contains(body, c.want) {
			t.Errorf("%+v gave %d %s", c, status, body)
		}
	}
}

// everythingOverHTTP starts that server with one of its HTTP transports, on a free port of loopback.
func everythingOverHTTP(t *testing.T, node, program, transport, port string) (cmd *exec.Cmd) {
	// It would listen on every interface.
	const loopback = `data:text/javascript,import net from "node:net"; const listen = net.Server.prototype.listen;` +
		`net.Server.prototype.listen = function (port, done) { return listen.call(this, +port, "127.0.0.1", done) }`
	cmd = exec.Command(node, "--import", loopback, program, transport)
	cmd.Env = []string{"PORT=" + port}
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { kill(cmd) })
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if strings.Contains(lines.Text(), "port "+port) {
			return cmd
		}
	}
	t.Fatal("the server has ended")
	return nil
}

func mcpPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func TestMCPEverything(t *testing.T) {
	node, program := mcpPackage(t, "server-everything")
	for transport, path := range map[string]string{"stdio": "", "streamableHttp": "/mcp", "sse": "/sse"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			dir, port := t.TempDir(), mcpPort(t)
			env := append(environment(t, dir, obey), "FLINT_PROVIDERS={openai-compatible: {models: {scripted: {window: 200000}}}}")
			flint, address := startServer(t, dir, env)
			defer kill(flint)
			env = append(env, "FLINT_URL="+address)
			add := []string{"flint", "mcp", "add", "all", "--", node, program, "stdio"}
			var server *exec.Cmd
			if path != "" {
				server, add = everythingOverHTTP(t, node, program, transport, port), append(add[:4], "http://127.0.0.1:"+port+path)
			}
			mcpRun(t, dir, env, add...)
			steps := [][2]string{
				{`echo {"message":"hello"}`, "Echo: hello"},
				{`get-sum {"a":2,"b":3}`, "is 5"},
				{`get-sum {"a":"two"}`, "Error: "},
				{`get-tiny-image {}`, `image/png`},
				{`get-structured-content {"location":"Chicago"}`, "humidity"},
				{`get-resource-links {"count":1}`, "[Resource demo://"},
				{`list_resources {}`, "uriTemplate"},
				{`read_resource {"uri":"demo://resource/dynamic/text/1"}`, "Resource 1"},
				{`list_prompts {}`, "args-prompt"},
				{`get_prompt {"name":"args-prompt","arguments":{"city":"Oslo"}}`, "Oslo"},
				{`trigger-long-running-operation {"duration":0.3,"steps":3}`, "completed"},
			}
			var prompt, results []string
			for _, step := range steps {
				prompt = append(prompt, "@all__"+step[0])
			}
			out := mcpRun(t, dir, env, "flint", "run", "--mcp", "all", "--json", strings.Join(prompt, " ;; "))
			for line := range strings.Lines(out) {
				var event struct{ Type string }
				if json.Unmarshal([]byte(line), &event) == nil && event.Type == "tool.result" {
					results = append(results, line)
				}
			}
			if !slices.EqualFunc(results, steps, func(got string, step [2]string) bool { return strings.Contains(got, step[1]) }) || !strings.Contains(out, `"tool.progress"`) {
				t.Errorf("%.600s", results)
			}
			if transport == "streamableHttp" {
				kill(server)
				everythingOverHTTP(t, node, program, transport, port)
				mcpRun(t, dir, env, "flint", "mcp", "call", "all", "echo", `{"message":"again"}`)
			}
		})
	}
}

func TestMCPLoginThroughAServer(t *testing.T) {
	node, suite := mcpPackage(t, "conformance")
	driver, _ := filepath.Abs("clients/mcp/client.mjs")
	dir := t.TempDir()
	_, _, remote := e2bServer(t, dir)
	mcpRun(t, dir, append(environment(t, dir, obey), remote...), node, suite, "client", "--scenario", "auth/scope-step-up", "--command", node+" "+driver)
}

// The server that is lent is Flint's own, so one agent runs another over MCP.
func TestMCPLentOverTheAPI(t *testing.T) {
	_, address, _ := e2bServer(t, t.TempDir())
	c, ctx := connect(t, address), auth.With(t.Context(), auth.Admin)
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(c.Create(ctx, session.NewOptions{ID: "outer"}, ""))
	must(c.Create(ctx, session.NewOptions{ID: "inner"}, ""))
	must(nil, c.LendMCP(ctx, "outer", map[string]mcpclient.Server{"self": {URL: address + "/mcp", Headers: map[string]string{"Authorization": "Bearer " + token}}}))
	until := func(event string) {
		for e, err := range c.Events(ctx, "inner", 0) {
			if must(nil, err); e.Type == event {
				return
			}
		}
	}
	must(c.Send(ctx, "outer", session.Message{Text: `@self__agent_run {"sessionId":"inner","prompt":"@hang"}`}, ""))
	until("model.call")
	must(nil, c.Cancel(ctx, "outer"))
	until("result")

	for _, body := range []string{`{"url":"sesame"}`, `{"url":"http://a","headers":"sesame"}`, `{"url":"http://a","other":"sesame"}`, `"sesame"`} {
		status, answer := e2bCall(t, http.MethodPut, address+"/api/flint/mcp/servers/x", body, "Authorization", "Bearer "+token)
		if status/100 != 4 || strings.Contains(answer, "sesame") {
			t.Errorf("%s gave %d %s", body, status, answer)
		}
	}
}
