package workspace_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/journal"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/session/sessiontest"
	"flint.example/flint/internal/workspace"
)

type member struct{ name, content string }

func tarOf(t testing.TB, members []member) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, m := range members {
		must(t, w.WriteHeader(&tar.Header{Name: m.name, Mode: 0o644, Size: int64(len(m.content))}))
		_, err := io.WriteString(w, m.content)
		must(t, err)
	}
	must(t, w.Close())
	return archive.Bytes()
}

func pack(t testing.TB, plain []byte) []byte {
	w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	must(t, err)
	return w.EncodeAll(plain, nil)
}

func unpack(t testing.TB, archive []byte) (members []member) {
	plain, err := zstd.NewReader(bytes.NewReader(archive))
	must(t, err)
	defer plain.Close()
	for r := tar.NewReader(plain); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		must(t, err)
		content, err := io.ReadAll(r)
		must(t, err)
		members = append(members, member{h.Name, string(content)})
	}
}

func (f *fixture) hydrate(ctx context.Context, members ...member) {
	f.t.Helper()
	_, err := f.Hydrate(ctx, bytes.NewReader(tarOf(f.t, members)))
	must(f.t, err)
}

func (f *fixture) export(ctx context.Context) []byte {
	f.t.Helper()
	var archive bytes.Buffer
	must(f.t, f.Export(ctx, &archive))
	return archive.Bytes()
}

func (f *fixture) take(name string, archive []byte) error {
	_, err := f.Import(f.in(workspace.Default), workspace.Naming{Name: name}, bytes.NewReader(archive))
	return err
}

func run(t testing.TB, r *sessiontest.Runtime, id, command string) string {
	t.Helper()
	ctx := workspace.In(r.Ctx, "w")
	receipt, err := r.Send(ctx, id, session.Message{Text: command}, "")
	must(t, err)
	result, err := r.Wait(ctx, id, receipt)
	must(t, err)
	return result.Text
}

// busy returns the archive of a workspace w with some of everything, and with a session s that has run a command.
func busy(t testing.TB, command string, files ...member) []byte {
	dir := sessiontest.Folder(t)
	f := openAt(t, dir)
	ctx := f.create("w", "p")
	f.hydrate(ctx, append(files, member{"start.txt", "start\n"})...)
	f.put(ctx, "specs/a.md", "the spec")
	must(t, f.PutAgent(ctx, "helper", []byte("Help.")))
	_, err := f.WriteTasks(ctx, []workspace.TaskEdit{{ID: "a", Title: new("first")}, {ID: "b", Title: new("second"), DependsOn: []string{"a"}}}, "")
	must(t, err)
	f.put(f.create("w0", "p"), "specs/b.md", "a neighbour's")

	r := sessiontest.Start(t, sessiontest.Config{Script: sessiontest.Obey, Dir: dir})
	for _, name := range []string{"w", "w0"} {
		_, err = r.Create(workspace.In(r.Ctx, name), session.NewOptions{ID: "s"}, "")
		must(t, err)
	}
	run(t, r, "s", command)
	return f.export(ctx)
}

func TestAWorkspaceSurvivesTheRoundTrip(t *testing.T) {
	var large strings.Builder
	files := []member{{"empty", ""}}
	for i := range 1500 {
		large.WriteString(strings.Repeat(rand.Text(), 30))
		files = append(files, member{fmt.Sprint("many/", i), fmt.Sprint(i)})
	}
	// The comment makes the message too large to be stored in the database.
	archive := busy(t, "echo made > made.txt; ln -s made.txt link #"+large.String()[:300<<10], append(files, member{"large", large.String()})...)
	for _, m := range unpack(t, archive) {
		if strings.Contains(m.content, "neighbour") {
			t.Errorf("%s holds something of another workspace", m.name)
		}
	}

	dir := sessiontest.Folder(t)
	f := openAt(t, dir)
	must(t, f.take("", archive))
	f.collect()
	ctx := f.in("w")
	equal(t, slices.Equal(unpack(t, f.export(ctx))[1:], unpack(t, archive)[1:]), true)
	equal(t, f.layers(ctx), workspace.Layers{
		Specs: "## specs/a.md\n\nthe spec",
		Tasks: "The current phase is 1. Unfinished tasks: 2 of 2.\n- a [pending] first\n- b [pending] second; waiting for a",
	})
	agent, err := f.Agent(ctx, "helper")
	must(t, err)
	equal(t, string(agent.Source), "Help.")
	r := sessiontest.Start(t, sessiontest.Config{Script: sessiontest.Obey, Dir: dir, Window: 1 << 20})
	equal(t, run(t, r, "s", "cat start.txt link many/1499; echo; wc -c < large"), fmt.Sprintf("start\nmade\n1499\n%d\n", large.Len()))
}

func TestAnActorsKeysAreSpreadOverMembers(t *testing.T) {
	const count = 25_000
	var keys []string
	for i := range count {
		keys = append(keys, fmt.Sprintf(`"k%d":"MQ=="`, i))
	}
	actor := member{"actors/1", `{"name":"durable:a","keys":{` + strings.Join(keys, ",") + `}}`}
	f := open(t)
	must(t, f.take("w", pack(t, tarOf(t, []member{{"workspace.json", `{"version":1,"actors":1}`}, actor}))))
	members := unpack(t, f.export(f.in("w")))
	equal(t, len(members), 5)
	refused(t, f.take("short", pack(t, tarOf(t, members[:4]))), problem.Invalid, "as many keys")
	refused(t, f.take("twice", pack(t, tarOf(t, append(members[:4:4], members[3])))), problem.Invalid, "out of order")
	must(t, f.take("copy", pack(t, tarOf(t, members))))
	equal(t, f.count("keys"), 2*count)
}

func TestADamagedArchiveLeavesNothing(t *testing.T) {
	archive := busy(t, "echo made > made.txt")
	sound := unpack(t, archive)
	first := func(prefix string) int {
		return slices.IndexFunc(sound, func(m member) bool { return strings.HasPrefix(m.name, prefix) })
	}
	altered := func(at int, old, text string) []byte {
		members := slices.Clone(sound)
		if members[at].content = strings.Replace(members[at].content, old, text, 1); members[at] == sound[at] {
			t.Fatalf("%s has no %s", sound[at].name, old)
		}
		return pack(t, tarOf(t, members))
	}
	var huge bytes.Buffer
	must(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "workspace.json", Size: 1 << 32}))
	flipped := slices.Clone(archive)
	flipped[len(flipped)-1] ^= 1

	cases := map[string][]byte{
		"empty": nil, "uncompressed": tarOf(t, sound), "cut short": archive[:len(archive)-1], "wrong checksum": flipped,
		"huge member":       pack(t, huge.Bytes()),
		"extra member":      pack(t, tarOf(t, append(slices.Clone(sound), member{"../../outside", "x"}))),
		"newer":             altered(0, `"version":1`, `"version":2`),
		"no version":        altered(0, `"version":1,`, ``),
		"null task":         altered(0, `"tasks":[`, `"tasks":[null,`),
		"cycle of tasks":    altered(0, `"dependsOn":["a"]`, `"dependsOn":["b"]`),
		"path as a name":    altered(0, `"name":"w"`, `"name":"../w"`),
		"path as an agent":  altered(0, `"name":"helper"`, `"name":"../helper"`),
		"agent twice":       altered(0, `"agents":[`, `"agents":[{"name":"helper"},`),
		"too many sessions": altered(0, `"actors":1`, `"actors":99999999`),
		"another kind":      altered(first("actors/"), `"agent:s"`, `"schedule:s"`),
		"edited event":      altered(first("events/"), `virtual`, `local`),
		"edited object":     altered(first("objects/"), `start`, `other`),
	}
	for i, m := range sound {
		cases["without "+m.name] = pack(t, tarOf(t, slices.Delete(slices.Clone(sound), i, i+1)))
	}
	f := open(t)
	for name, damaged := range cases {
		if code := problem.CodeOf(f.take("", damaged)); code != problem.Invalid && code != problem.TooLarge {
			t.Fatalf("%s: %v", name, f.take("", damaged))
		}
		for _, table := range strings.Fields("actors events keys sessions snapshot_pins snapshot_leases workspace_claims workspace_tasks") {
			if n := f.count(table); n != 0 {
				t.Fatalf("%s left %d rows in %s", name, n, table)
			}
		}
	}
	f.collect()
	equal(t, f.count("snapshot_objects"), 0)

	// Knowing a snapshot's hash gives no claim to it.
	must(t, f.take("", archive))
	hashesOnly := slices.DeleteFunc(slices.Clone(sound), func(m member) bool { return strings.HasPrefix(m.name, "objects/") })
	refused(t, f.take("second", pack(t, tarOf(t, hashesOnly))), problem.Invalid, "is missing")
	refused(t, f.take("", archive), problem.Conflict, "exists already")
	equal(t, f.files(f.in("w")), "start.txt=start\n")
}

func TestAnOversizedArchiveIsRefused(t *testing.T) {
	f := open(t)
	wide := member{"workspace.json", `{"version":1,"harness":[` + strings.Repeat("{},", 500_000) + `{}]}`}
	refused(t, f.take("w", pack(t, tarOf(t, []member{wide}))), problem.TooLarge, "JSON values")
	padded := append(tarOf(t, []member{{"workspace.json", `{"version":1}`}}), make([]byte, 2<<20)...)
	refused(t, f.take("w", pack(t, padded)), problem.Invalid, "much more follows")
	// Each message is stored under its actor's name.
	mail := member{"actors/1", `{"name":"durable:` + strings.Repeat("n", 2000) + `","mail":[` + strings.Repeat("{},", 130_000) + `{}]}`}
	refused(t, f.take("w", pack(t, tarOf(t, []member{{"workspace.json", `{"version":1,"actors":1}`}, mail}))), problem.TooLarge, "256 MiB")
}

func TestAnImportReplacesNothing(t *testing.T) {
	f, archive := open(t), busy(t, "true")
	kept := f.save("default/template:t", "a", "kept")
	refused(t, f.take(workspace.Default, archive), problem.Conflict, "exists already")
	f.collect()
	equal(t, f.dump(kept), "a=kept")
	_, err := f.Import(auth.With(t.Context(), auth.Principal{User: "bob"}), workspace.Naming{}, bytes.NewReader(archive))
	refused(t, err, problem.Forbidden, "host:use")
}

func TestDeletingFreesAllThatAWorkspaceHeld(t *testing.T) {
	dir := sessiontest.Folder(t)
	f := openAt(t, dir)
	must(t, f.take("", busy(t, "echo made > made.txt")))
	ctx := f.in("w")
	must(t, f.SetMemory(ctx, "fact", "kept"))
	must(t, f.SharedContext().Put(ctx, "prompts/a.md", strings.NewReader("kept")))
	r := sessiontest.Start(t, sessiontest.Config{Script: sessiontest.Obey, Dir: dir})
	run(t, r, "s", "true")
	refused(t, f.Delete(ctx, "w"), problem.Conflict, `session "s"`)
	r.Stop(0)

	refused(t, f.DeleteProject(ctx, "p"), problem.Conflict, "still has workspaces")
	must(t, f.Delete(ctx, "w"))
	equal(t, f.count("memories"), 1)
	must(t, f.DeleteProject(ctx, "p"))
	f.collect()
	for _, table := range strings.Fields("actors events states keys sessions memories snapshot_objects workspace_tasks workspace_phases workspace_agents") {
		equal(t, table+fmt.Sprint(f.count(table)), table+"0")
	}
}

func TestWhatAKilledImportLeftIsClearedAway(t *testing.T) {
	f, archive := open(t), busy(t, "true")
	must(t, f.take("", archive))
	// This is the state just before an import's last commit.
	must(t, f.journal.Write(func(tx *journal.Tx) error {
		return errors.Join(tx.DropActors("w"), tx.ExecAll(
			journal.Stmt{SQL: `DELETE FROM workspaces WHERE workspace = 'w'`},
			journal.Stmt{SQL: `INSERT INTO workspace_claims (workspace, owner, process) VALUES ('w', 'admin', 'dead')`}))
	}))
	equal(t, f.count("events") > 0, true)
	f.create("unrelated", "")
	equal(t, f.count("events")+f.count("workspace_claims"), 0)
}
