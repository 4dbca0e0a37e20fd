package wire_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"

	"flint.example/flint/internal/model"
	"flint.example/flint/internal/model/wire"
)

func TestUsageDoesNotOverlap(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		if got := d.agreeable(t).reply(hello()).Usage; got != (model.Usage{Input: 600, CacheRead: 400, Output: 50}) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAStreamCutAnywhereIsRetryable(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		whole := strings.TrimSuffix(strings.TrimSuffix(d.reasoning+d.text+d.calling("tool", "{}")+d.end, sse("[DONE]")), "\n\n")
		for cut := len(whole) - 1; cut >= 0; cut -= 13 {
			d.serve(t, events(whole[:cut])).fails(hello(), model.ErrTransient)
		}
		if got := d.serve(t, events(strings.ReplaceAll(whole, "\n", "\r\n"))).reply(hello()); got.Stop != model.StopTools {
			t.Errorf("with CRLF and no last blank line: %+v", got)
		}
	})
}

func thenSilence(stream string) answer {
	return func(w http.ResponseWriter, r *http.Request, _ string) {
		if stream != "" {
			_, _ = io.WriteString(w, stream)
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	}
}

func TestSilenceIsRetryable(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		for _, before := range []string{"", d.text} {
			p := d.serve(t, thenSilence(before), func(to *wire.Target) { to.Idle = 30 * time.Millisecond })
			contains(t, p.fails(hello(), model.ErrTransient).Message, "sent nothing for 30ms")
		}
	})
}

func TestAFinishedStreamNeedNotClose(t *testing.T) {
	if got := chatDialect.serve(t, thenSilence(chatDialect.text+chatDialect.end)).reply(hello()); got.Message.Text() != "hi" {
		t.Errorf("got %+v", got)
	}
}

func TestCancelKeepsWhatWasBilled(t *testing.T) {
	d := anthropicDialect
	p := d.serve(t, thenSilence(sse(`{"type":"message_start","message":{"usage":{"input_tokens":900}}}`)+d.text))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range p.client.Stream(ctx, hello()) {
		cancel()
	}
	if e, ok := errors.AsType[*model.Interruption](last); !ok || e.Usage.Input != 900 || !errors.Is(last, context.Canceled) {
		t.Errorf("got %#v", last)
	}
}

func TestLeavingAStreamEndsTheRequest(t *testing.T) {
	ended := make(chan struct{})
	p := chatDialect.serve(t, func(w http.ResponseWriter, r *http.Request, body string) {
		thenSilence(chatDialect.text)(w, r, body)
		close(ended)
	})
	for range p.client.Stream(t.Context(), hello()) {
		break
	}
	<-ended
}

func TestLongLines(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		long := strings.Repeat("x", 3<<20)
		if got := d.serve(t, events(strings.Replace(d.text, `"hi"`, `"`+long+`"`, 1)+d.end)).reply(hello()); got.Message.Text() != long {
			t.Errorf("got %d bytes", len(got.Message.Text()))
		}
	})
	endless := chatDialect.serve(t, events("data: "+strings.Repeat("x", 33<<20)))
	contains(t, endless.fails(hello(), model.ErrRejected).Message, "32 MiB")
}

func TestAReplyPastItsLimitsIsRefused(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	eachDialect(t, func(t *testing.T, d dialect) {
		stream := strings.Replace(d.text, `"hi"`, `"`+strings.Repeat(long, 9)+`"`, 1) + d.end
		contains(t, d.serve(t, events(stream)).fails(hello(), model.ErrRejected).Message, "8 MiB")
	})
	delta := func(fields string) string { return sse(`{"choices":[{"delta":{` + fields + `}}]}`) }
	for _, c := range []struct{ stream, want string }{
		{strings.Repeat(delta(`"tool_calls":[{"index":0,"function":{"arguments":"`+long+`"}}]`), 9), "8 MiB"},
		{strings.Repeat(delta(`"reasoning_details":[{"data":"`+long+`"}]`), 9), "8 MiB"},
		{strings.Repeat(delta(`"tool_calls":[{"function":{"name":"list"}}]`), 5000), "4096 parts"},
		{delta(`"tool_calls":[` + strings.Repeat("0,", 1_000_000) + `0]`), "JSON values"},
		{strings.Repeat("data: "+long+"\n", 33) + "\n", "32 MiB an event"},
	} {
		contains(t, chatDialect.serve(t, events(c.stream+chatDialect.end)).fails(hello(), model.ErrRejected).Message, c.want)
	}
}

func TestEndlessNestingIsRefused(t *testing.T) {
	for _, event := range []string{"", "event: error\n"} {
		chatDialect.serve(t, events(event+sse(strings.Repeat("[", 16<<20)))).fails(hello(), model.ErrTransient)
	}
}

func TestRefusals(t *testing.T) {
	refusing := strings.NewReplacer("end_turn", "refusal", `"stop"`, `"content_filter"`, "STOP", "SAFETY",
		`completed","response":{`, `incomplete","response":{"incomplete_details":{"reason":"content_filter"},`)
	eachDialect(t, func(t *testing.T, d dialect) {
		got := d.serve(t, events(d.calling("tool", `{"a":1}`)+refusing.Replace(d.end))).reply(hello())
		if got.Stop != model.StopRefusal || got.Message.Calls()[0].Invalid == "" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestConnectionsAreUsedAgain(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		p, reused := d.agreeable(t), false
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { reused = c.Reused }})
		p.reply(hello())
		if o := collect(ctx, p.client, hello()); o.err != nil || !reused {
			t.Errorf("reused %v, error %v", reused, o.err)
		}
	})
}

func TestFailureKinds(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		want   model.ErrorKind
	}{
		{400, `{"error":{"message":"Input length (265330) exceeds model's maximum context length (262144)"}}`, model.ErrOverflow},
		{400, `{"error":{"message":"input length and max_tokens exceed context limit: 190000 + 21333 > 200000"}}`, model.ErrOverflow},
		{400, `[{"error":{"message":"The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."}}]`, model.ErrOverflow},
		{400, `{"error":"This model's maximum prompt length is 131072 but the request contains 537812 tokens."}`, model.ErrOverflow},
		{429, `{"error":{"message":"Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 50000."}}`, model.ErrOverflow},
		{413, `<html>too big</html>`, model.ErrOverflow},
		{429, `{"error":{"type":"rate_limit_error","message":"This request would exceed your rate limit. Reduce the prompt length."}}`, model.ErrRateLimit},
		{429, `{"error":{"code":"rate_limit_exceeded","message":"Rate limit reached. Upgrade at https://example.com/billing"}}`, model.ErrRateLimit},
		{429, `{"error":{"code":"insufficient_quota","message":"You exceeded your current quota"}}`, model.ErrQuota},
		{429, `{"error":{"message":"You exceeded your current quota","details":[{"quotaId":"RequestsPerDay"},{"quotaId":"RequestsPerMinute"}]}}`, model.ErrQuota},
		{429, `{"error":{"code":"1113","message":"Insufficient balance or no resource package."}}`, model.ErrQuota},
		{400, `{"error":{"message":"Your credit balance is too low to access the API."}}`, model.ErrQuota},
		{429, `{"error":{"message":"You exceeded your current quota. Metric: free_tier_requests, limit: 0, model: m","details":[{"quotaId":"RequestsPerMinute"}]}}`, model.ErrQuota},
		{529, `{"error":{"type":"overloaded_error","message":"Overloaded"}}`, model.ErrTransient},
		{200, `{"error":{"type":"overloaded_error","message":"Overloaded"}}`, model.ErrTransient},
		{200, `{"choices":[]}`, model.ErrRejected},
		{422, `{"detail":[{"msg":"field required"}]}`, model.ErrRejected},
		{403, ``, model.ErrAuth},
	} {
		chatDialect.serve(t, respond(c.status, "application/json", c.body)).fails(hello(), c.want)
	}
	eachDialect(t, func(t *testing.T, d dialect) {
		overloaded := sse(`{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`)
		contains(t, d.serve(t, events(d.text+overloaded+d.end)).fails(hello(), model.ErrTransient).Message, "Overloaded")
	})
}

func TestRetryAfter(t *testing.T) {
	for _, c := range []struct {
		header, value string
		least, most   time.Duration
	}{
		{"Retry-After", "120", 2 * time.Minute, 2 * time.Minute},
		{"Retry-After-Ms", "1500.0", 1500 * time.Millisecond, 1500 * time.Millisecond},
		{"Retry-After", time.Now().Add(24 * time.Hour).UTC().Format(http.TimeFormat), 23 * time.Hour, 24 * time.Hour},
		{"Retry-After", "1e300", 24 * time.Hour, 1e4 * time.Hour},
		{"Retry-After", "NaN", 0, 0},
	} {
		p := chatDialect.serve(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
			w.Header().Set(c.header, c.value)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		if got := p.fails(hello(), model.ErrRateLimit).RetryAfter; got < c.least || got > c.most {
			t.Errorf("%s: %s gives %s", c.header, c.value, got)
		}
	}
}

func TestSecretsStayOutOfURLsAndErrors(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		echo := d.serve(t, func(w http.ResponseWriter, r *http.Request, body string) {
			lacks(t, r.URL.String()+body, testKey)
			var headers strings.Builder
			_ = r.Header.Write(&headers)
			contains(t, headers.String(), testKey, "gateway-token")
			http.Error(w, "\x1b[2J gateway-token "+headers.String(), http.StatusUnauthorized)
		}, func(to *wire.Target) { to.Headers = map[string]string{"X-Gateway": "Bearer gateway-token"} })
		lacks(t, echo.fails(hello(), model.ErrAuth).Message, testKey, "gateway-token", "\x1b", "\n")

		hangUp := d.serve(t, func(http.ResponseWriter, *http.Request, string) { panic(http.ErrAbortHandler) },
			func(to *wire.Target) {
				to.BaseURL = strings.Replace(to.BaseURL, "//", "//me:hunter22@", 1) + "/secret-path"
			})
		message := hangUp.fails(hello(), model.ErrTransient).Message
		contains(t, message, "127.0.0.1")
		lacks(t, message, testKey, "hunter22", "secret-path")
	})
}

func TestRedirects(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a request reached another server: %v", r.Header)
	}))
	defer elsewhere.Close()
	eachDialect(t, func(t *testing.T, d dialect) {
		moved := func(to string) answer {
			return func(w http.ResponseWriter, r *http.Request, body string) {
				if r.URL.Path == "/moved" {
					events(d.text+d.end)(w, r, body)
				} else {
					http.Redirect(w, r, to+"/moved", http.StatusTemporaryRedirect)
				}
			}
		}
		contains(t, d.serve(t, moved(elsewhere.URL)).fails(hello(), model.ErrRejected).Message, "redirects to "+elsewhere.URL)
		contains(t, d.serve(t, moved("")).request(model.UserText("hello")).Raw, "hello")
	})
}
