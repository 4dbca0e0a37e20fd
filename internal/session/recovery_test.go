package session_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/journal/storetest"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/sandbox/native"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/session/sessiontest"
	"flint.example/flint/internal/session/transcript"
	"flint.example/flint/internal/testenv"
)

func silent(ctx context.Context, _ *model.Request) turn {
	<-ctx.Done()
	return turn{}
}

// onFolder returns the options of a local session on a new folder.
func onFolder(t *testing.T, driver string) session.NewOptions {
	if driver != "virtual" {
		testenv.Program(t, "bash")
	}
	if driver == "native" && (native.Driver{}).Check(sandbox.OverFolder) != nil {
		testenv.Lacks(t, "the native driver cannot run here")
	}
	return session.NewOptions{Sandbox: driver, Folder: sessiontest.Folder(t)}
}

func awaitFile(t *testing.T, ctx context.Context, path string) {
	for _, err := os.Stat(path); err != nil; _, err = os.Stat(path) {
		check(t, ctx.Err())
		runtime.Gosched()
	}
}

func TestServerGoesOnAfterARestart(t *testing.T) {
	u := start(t, config{Script: silent}, session.NewOptions{})
	first := u.send("echo one", "")
	u.event(0, "model.call")
	second := u.send("echo two", "")
	u.Stop(0)

	u = u.restarted(config{Script: sessiontest.Obey})
	if a, b := u.wait(first), u.wait(second); a.Text != "one\n" || b.Text != "two\n" {
		t.Fatalf("results %+v and %+v", a, b)
	}
}

func TestInterruptedVirtualCommandHappensOnce(t *testing.T) {
	u := start(t, config{Script: sessiontest.Obey}, session.NewOptions{})
	u.expect("echo kept > log; echo ok", "ok")
	receipt := u.send("echo once >> log; sleep 0.5; cat log", "")
	u.event(receipt.After, "tool.call")
	u.Stop(100 * time.Millisecond)
	if r := u.restarted(config{Script: sessiontest.Obey}).wait(receipt); r.Text != "kept\nonce\n" {
		t.Fatalf("got %q", r.Text)
	}
}

func TestDrainLetsACommandFinish(t *testing.T) {
	u := start(t, config{Script: sessiontest.Obey}, session.NewOptions{})
	receipt := u.send("sleep 0.2; echo whole", "")
	u.event(0, "tool.call")
	u.Stop(time.Minute)
	u = u.restarted(config{Script: sessiontest.Obey})
	if r := u.wait(receipt); r.Text != "whole\n" || len(u.stored("tool.call")) != 1 || len(u.stored("model.call")) != 2 {
		t.Fatalf("got %q after the calls %s", r.Text, u.stored("tool.call"))
	}
}

func TestLocalRunResumesOnlyWhenAskedAndRepeatsNothing(t *testing.T) {
	o := onFolder(t, "local")
	u := start(t, config{Script: sessiontest.Obey, Local: true}, o)
	u.send("echo once >> log; sleep 600", "")
	awaitFile(t, u.Ctx, filepath.Join(o.Folder, "log"))
	u.Stop(0)

	server := u.restarted(config{Script: sessiontest.Obey})
	// Work that the server does adopt shows that it has looked.
	other := &user{server.Runtime, t, must(server.Create(server.Ctx, session.NewOptions{}, ""))(t).ID}
	other.expect("echo hi", "hi")
	if info := server.info(); !info.Interrupted || info.State != session.Running {
		t.Fatalf("beside a server: %+v", info.Summary)
	}

	u = u.restarted(config{Script: sessiontest.Obey, Local: true})
	for range 2 {
		contains(t, u.wait(must(u.Resume(u.Ctx, u.id))(t)).Text, "outcome is unknown")
	}
	if len(u.stored("tool.call")) != 1 || len(u.stored("result")) != 1 {
		t.Errorf("calls: %s", u.stored("tool.call"))
	}
}

func TestOtherProcessesReachARunningSession(t *testing.T) {
	u := start(t, config{Script: sessiontest.Obey, Local: true}, onFolder(t, "virtual"))
	first := u.send("until [ -e go ]; do sleep 0.01; done; echo one", "")
	other := u.restarted(config{Script: silent, Local: true})

	_, err := other.Configure(other.Ctx, u.id, session.Options{})
	refused(t, err, session.Held, "another Flint process")
	second := other.send("echo two", "")
	check(t, os.WriteFile(filepath.Join(u.info().Folder, "go"), nil, 0o600))
	if a, b := u.wait(first), other.wait(second); a.Text != "one\n" || b.Text != "two\n" {
		t.Fatalf("results %q and %q", a.Text, b.Text)
	}

	third := u.send("sleep 600", "")
	check(t, other.Cancel(other.Ctx, u.id))
	u.ends(other.wait(third), transcript.Cancelled, "cancelled")
}

func TestWaiterTakesOverFromADeadProcess(t *testing.T) {
	u := start(t, config{Script: silent, Local: true}, onFolder(t, "virtual"))
	u.send("echo one", "")
	other := u.restarted(config{Script: sessiontest.Obey, Local: true})
	receipt := other.send("echo two", "")
	u.Stop(0)
	if r := other.wait(receipt); r.Text != "two\n" {
		t.Fatalf("got %+v", r)
	}
}

func TestFailedCommitStopsTheEffect(t *testing.T) {
	if storetest.Switched() {
		t.Skip("its failure is a trigger of SQLite's")
	}
	o := onFolder(t, "virtual")
	u := start(t, config{Script: sessiontest.Obey, Local: true}, o)
	check(t, u.Journal.Exec(journal.Stmt{
		SQL: `CREATE TRIGGER full BEFORE INSERT ON events WHEN NEW.type = 'tool.call' BEGIN SELECT RAISE(ABORT, 'no room'); END`,
	}))
	receipt := u.send("touch ran; echo ok", "")
	if r, err := u.Wait(u.Ctx, u.id, receipt); err == nil {
		t.Fatalf("got %+v", r)
	}
	if _, err := os.Stat(filepath.Join(o.Folder, "ran")); err == nil {
		t.Fatal("the call ran without a record")
	}
	check(t, u.Journal.Exec(journal.Stmt{SQL: `DROP TRIGGER full`}))
	if r := u.wait(must(u.Resume(u.Ctx, u.id))(t)); r.Text != "ok\n" {
		t.Fatalf("got %+v", r)
	}
}

func TestApprovalSurvivesARestart(t *testing.T) {
	u := start(t, config{Script: sessiontest.Obey}, with(session.Options{Ask: []string{"bash"}}))
	answer := func(receipt session.Receipt, d session.Decision) string {
		u.event(receipt.After, "approval.requested")
		info := u.info()
		if info.State != session.Waiting || len(info.Approvals) != 1 {
			t.Fatalf("session = %+v", info)
		}
		check(t, u.Decide(u.Ctx, u.id, info.Approvals[0].ID, d))
		refused(t, u.Decide(u.Ctx, u.id, info.Approvals[0].ID, session.Decision{Allow: true}), "not-found", "no approval")
		return u.wait(receipt).Text
	}
	receipt := u.send("echo allowed", "")
	u.event(0, "approval.requested")
	u.Stop(time.Minute)
	u = u.restarted(config{Script: sessiontest.Obey})
	contains(t, answer(receipt, session.Decision{Allow: true}), "allowed")
	contains(t, answer(u.send("echo again", ""), session.Decision{Reason: "not today"}), "refused: not today")
	if asked, ran := len(u.stored("approval.requested")), len(u.stored("tool.call")); asked != 2 || ran != 1 {
		t.Errorf("%d questions and %d calls", asked, ran)
	}
}

func TestApprovalIsForOneCallUnlessAlways(t *testing.T) {
	var m recorder
	u := start(t, config{Script: m.turns(calls(bash("echo 1")), calls(bash("echo 2")), calls(bash("echo 3")), turn{Text: "done"})},
		with(session.Options{Ask: []string{"bash"}}))
	receipt, after := u.send("go", ""), int64(0)
	for _, always := range []bool{false, true} {
		after = u.event(after, "approval.requested").Seq
		check(t, u.Decide(u.Ctx, u.id, u.info().Approvals[0].ID, session.Decision{Allow: true, Always: always}))
	}
	if u.wait(receipt); len(u.stored("approval.requested")) != 2 || len(u.stored("tool.call")) != 3 {
		t.Errorf("questions: %s", u.stored("approval.requested"))
	}
}

func TestUnansweredApprovalExpires(t *testing.T) {
	u := start(t, config{Script: sessiontest.Obey}, with(session.Options{Ask: []string{"bash"}}))
	receipt := u.send("echo late", "")
	u.event(0, "approval.requested")
	check(t, u.Journal.Exec(journal.Stmt{SQL: `UPDATE mail SET due_ms = 1`}))
	contains(t, u.wait(receipt).Text, "nobody answered")
}

func TestHeadlessRunRefusesApprovals(t *testing.T) {
	u := start(t, config{Script: sessiontest.Obey, Local: true}, with(session.Options{Ask: []string{"bash"}}))
	contains(t, u.say("echo ran").Text, "nobody can be asked")
}
