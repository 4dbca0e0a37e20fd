package snapshot_test

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/snapshot"
	. "flint.example/flint/internal/vfs/vfstest"
)

func archiveOf(t testing.TB, headers ...tar.Header) *bytes.Buffer {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, h := range headers {
		Must(t, w.WriteHeader(&h))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(h.Size)))
		Must(t, err)
	}
	Must(t, w.Close())
	return &archive
}

func TestTarRoundTrips(t *testing.T) {
	f := open(t)
	for seed := range uint64(15) {
		fsys := treeOf(t, "\xff odd\nname", "", strings.Repeat("long/", 60)+"f", "deep")
		actor := NewActor(t, fsys, Prepare(t, fsys, "/w"), seed)
		for range 400 {
			actor.Step()
		}
		var archive bytes.Buffer
		Must(t, f.Export(t.Context(), f.save(fsys), &archive))
		Equal(t, Dump(fsys, "", true), f.dump(f.commit(f.Import(t.Context(), &archive, snapshot.Limits{}))))
	}
}

func TestImportAsPeopleWriteArchives(t *testing.T) {
	f := open(t)
	root := f.commit(f.Import(t.Context(), archiveOf(t,
		tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "a commit"}},
		tar.Header{Name: "./", Mode: 0o755},
		tar.Header{Name: "./a/b/f", Size: 1, Mode: 0o644},
		tar.Header{Name: "a/", Mode: 0o700},
		tar.Header{Name: "a/b/f", Size: 2, Mode: 0o4755},
	), snapshot.Limits{}))
	dir := t.TempDir()
	Must(t, f.Restore(t.Context(), root, dir))
	Equal(t, "xx", Read(t, host, dir+"/a/b/f"))
	if info, _ := host.Stat(dir + "/a/b/f"); info.Mode&fs.ModeSetuid != 0 {
		t.Error("a restored file is set-user-ID")
	}
}

func TestImportBoundsTheTextThatItKeeps(t *testing.T) {
	// Each hard link has an entry of its own with the target.
	headers := []tar.Header{{Typeflag: tar.TypeSymlink, Name: "link", Linkname: strings.Repeat("t", 4000)}}
	for i := range 34_000 {
		headers = append(headers, tar.Header{Typeflag: tar.TypeLink, Name: strconv.Itoa(i), Linkname: "link"})
	}
	_, err := open(t).Import(t.Context(), archiveOf(t, headers...), snapshot.Limits{})
	wantProblem(t, err, problem.TooLarge, "targets take more than 128 MiB")
}

func TestAnImageOfTheMostNamesFitsInMemory(t *testing.T) {
	headers := make([]tar.Header, 40_000)
	for i := range headers {
		headers[i] = tar.Header{Name: strconv.Itoa(i), Uid: 1000}
	}
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	f, archive := open(t), archiveOf(t, headers...)
	f.commit(f.ImportImage(t.Context(), func(yield func(io.Reader, error) bool) {
		before := live()
		yield(archive, nil)
		if each := (live() - before) / int64(len(headers)); each*snapshot.LayerFiles > 400<<20 {
			t.Errorf("a name takes %d bytes", each)
		}
	}, "", snapshot.Limits{}))
}

func TestImportRefusesHostileArchives(t *testing.T) {
	f := open(t)
	link := func(kind byte, name, target string) tar.Header {
		return tar.Header{Typeflag: kind, Name: name, Linkname: target}
	}
	refuses := func(code problem.Code, text string, archive *bytes.Buffer) {
		t.Helper()
		_, err := f.Import(t.Context(), archive, snapshot.Limits{Bytes: 2 << 20, Files: 10})
		wantProblem(t, err, code, text)
	}
	big := tar.Header{Name: "big", Size: 1 << 20}
	refuses(problem.Invalid, "outside", archiveOf(t, tar.Header{Name: "a/../../f"}))
	refuses(problem.Invalid, "outside", archiveOf(t, tar.Header{Name: "/f"}))
	refuses(problem.Invalid, "below a link", archiveOf(t, link(tar.TypeSymlink, "l", ".."), tar.Header{Name: "l/f"}))
	refuses(problem.Invalid, "replace a directory", archiveOf(t, tar.Header{Name: "d/f"}, link(tar.TypeSymlink, "d", "..")))
	refuses(problem.Invalid, "no earlier file", archiveOf(t, link(tar.TypeLink, "l", "../f")))
	refuses(problem.Invalid, "no earlier file", archiveOf(t, tar.Header{Name: "d/"}, link(tar.TypeLink, "d/l", "d")))
	refuses(problem.Invalid, "not a file", archiveOf(t, link(tar.TypeChar, "device", "")))
	refuses(problem.Invalid, "cut short", bytes.NewBuffer(archiveOf(t, big).Bytes()[:5000]))
	refuses(problem.Invalid, "tar archive", bytes.NewBufferString(noise(1, 5000)))
	refuses(problem.TooLarge, "2 MiB", archiveOf(t, big, link(tar.TypeLink, "a", "big"), link(tar.TypeLink, "b", "big")))
	refuses(problem.TooLarge, "10 files", archiveOf(t, tar.Header{Name: strings.Repeat("d/", 20)}))
	refuses(problem.TooLarge, "nest", archiveOf(t, tar.Header{Name: strings.Repeat("d/", 300)}))
	if n := f.count(`SELECT COUNT(*) FROM snapshot_leases`); n != 0 {
		t.Errorf("%d leases are left", n)
	}
}
