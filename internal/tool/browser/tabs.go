package browser

import (
	"context"
	"encoding/json"
	"slices"
	"time"
)

const (
	maxTabs      = 8
	windowWidth  = 1280
	windowHeight = 800

	// A page has settled once it has loaded and made no request for quietTime. An action waits
	// for the load up to maxLoadTime, and for later requests up to maxRequestTime.
	quietTime      = 100 * time.Millisecond
	maxLoadTime    = 20 * time.Second
	maxRequestTime = 2 * time.Second
	maxRequests    = 1000
)

// tab is a page. Its fields after the first two are guarded by the browser's mu.
type tab struct {
	// target is also the id of the main frame.
	session, target string
	loading         bool
	requests        map[string]bool
	// status is the HTTP status of the document.
	status int
}

// tabEvent holds the fields of the events that track follows.
type tabEvent struct {
	SessionID, FrameID, RequestID string
	Type, Message                 string
	TargetInfo                    struct{ TargetID string }
	Response                      struct{ Status int }
	AuthChallenge                 struct{ Source string }
}

func (b *browser) handle(m message) {
	var e tabEvent
	if b.console.record(m) || json.Unmarshal(m.Params, &e) != nil {
		return
	}
	switch m.Method {
	case "Fetch.requestPaused":
		b.pipe.tell(m.SessionID, "Fetch.continueRequest", params{"requestId": e.RequestID})
	case "Fetch.authRequired":
		answer := params{"response": "CancelAuth"}
		if e.AuthChallenge.Source == "Proxy" {
			answer = params{"response": "ProvideCredentials", "username": relayUser, "password": b.relay.password}
		}
		b.pipe.tell(m.SessionID, "Fetch.continueWithAuth", params{"requestId": e.RequestID, "authChallengeResponse": answer})
	case "Page.javascriptDialogOpening":
		b.console.add(e.Type+", accepted", e.Message)
		b.pipe.tell(m.SessionID, "Page.handleJavaScriptDialog", params{"accept": true})
	case "Page.fileChooserOpened":
		b.console.add("blocked", "the browser does not upload files")
	case "Inspector.targetCrashed":
		b.pipe.lost("the page has crashed")
	default:
		b.track(m, e)
	}
}

// track keeps the list of tabs, and what each is loading.
func (b *browser) track(m message, e tabEvent) {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.IndexFunc(b.tabs, func(t *tab) bool { return t.session == m.SessionID })
	switch {
	case m.Method == "Target.attachedToTarget":
		b.adopt(&tab{session: e.SessionID, target: e.TargetInfo.TargetID, requests: map[string]bool{}})
	case m.Method == "Target.detachedFromTarget":
		b.tabs = slices.DeleteFunc(b.tabs, func(t *tab) bool { return t.session == e.SessionID })
		b.pipe.abandon(e.SessionID)
	case at < 0 || !b.tabs[at].update(m.Method, e):
		return
	}
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// update reports whether an event bears on the tab's loading.
func (t *tab) update(method string, e tabEvent) bool {
	switch main := e.FrameID == t.target; {
	case method == "Page.frameStartedLoading" && main:
		t.loading = true
		clear(t.requests)
	case method == "Page.frameStoppedLoading" && main:
		t.loading = false
	case method == "Network.responseReceived" && main && e.Type == "Document":
		// A popup starts loading before its events are enabled.
		t.status, t.loading = e.Response.Status, true
	case method == "Network.requestWillBeSent" && (e.Type == "Fetch" || e.Type == "XHR" || e.Type == "Script") && len(t.requests) < maxRequests:
		t.requests[e.RequestID] = true
	case method == "Network.loadingFinished" || method == "Network.loadingFailed":
		delete(t.requests, e.RequestID)
	default:
		return false
	}
	return true
}

// adopt sets up a new tab, which runs no script before the last of these commands. Focus is not
// emulated, since that crashes the renderer of Chromium 156 when it goes to another site.
func (b *browser) adopt(t *tab) {
	if b.tabs = append(b.tabs, t); len(b.tabs) > maxTabs {
		b.pipe.tell("", "Target.closeTarget", params{"targetId": b.tabs[0].target})
		b.tabs = b.tabs[1:]
	}
	for _, c := range []command{
		{"Page.enable", nil},
		{"Page.setInterceptFileChooserDialog", params{"enabled": true}},
		{"Runtime.enable", nil},
		{"Log.enable", nil},
		{"Network.enable", params{"maxTotalBufferSize": 0, "maxPostDataSize": 1}},
		{"Emulation.setDeviceMetricsOverride", params{"width": windowWidth, "height": windowHeight, "deviceScaleFactor": 1, "mobile": false}},
		{"Runtime.runIfWaitingForDebugger", nil},
	} {
		b.pipe.tell(t.session, c.method, c.args)
	}
}

// progress is a tab with its state at one moment. The tab is nil if none is open.
type progress struct {
	tab                 *tab
	loading, requesting bool
	status              int
}

func (b *browser) newest() progress {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.tabs) == 0 {
		return progress{}
	}
	t := b.tabs[len(b.tabs)-1]
	return progress{t, t.loading, len(t.requests) > 0, t.status}
}

// current returns the newest tab, and opens one if there is none.
func (b *browser) current(ctx context.Context) (*tab, error) {
	if b.newest().tab == nil {
		if err := b.pipe.call(ctx, "", "Target.createTarget", params{"url": "about:blank", "browserContextId": b.contextID}, nil); err != nil {
			return nil, err
		}
	}
	for {
		if t := b.newest().tab; t != nil {
			return t, nil
		}
		if _, err := b.await(ctx, actionTimeout); err != nil {
			return nil, err
		}
	}
}

// await reports whether the tabs change within a time.
func (b *browser) await(ctx context.Context, limit time.Duration) (bool, error) {
	select {
	case <-b.changed:
		return true, nil
	case <-time.After(limit):
		return false, nil
	case <-b.pipe.alive.Done():
		return false, b.pipe.failure()
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// settle waits for what an action has set going.
func (b *browser) settle(ctx context.Context) error {
	start := time.Now()
	for loaded := start; time.Since(start) < maxLoadTime && time.Since(loaded) < maxRequestTime; {
		before := b.newest()
		changed, err := b.await(ctx, quietTime)
		if err != nil || !changed && !before.loading && !before.requesting {
			return err
		}
		if before.loading {
			loaded = time.Now()
		}
	}
	return nil
}
