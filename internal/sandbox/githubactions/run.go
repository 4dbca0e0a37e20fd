package githubactions

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/sandbox"
	"flint.example/flint/internal/sandbox/guest"
	"flint.example/flint/internal/sandbox/remote"
	"flint.example/flint/internal/snapshot"
)

const (
	// queueTime is how much longer than its command a run may take.
	queueTime = 30 * time.Minute
	// maxArtifactBytes bounds the artifact, and the work folder in it. maxOutputBytes is how much of each stream is kept.
	maxArtifactBytes, maxOutputBytes = 1 << 30, 64 << 20
	killedCode                       = 128 + 9
)

type box struct {
	folder io.Closer
	files  sandbox.Files
	driver *Driver
	spec   sandbox.Spec
	life   context.Context
	end    func()
	// turn is held by a command, whose result replaces the work folder.
	turn chan struct{}
}

// Close returns when the run of a command has been cancelled.
func (b *box) Close() error {
	b.end()
	b.turn <- struct{}{}
	<-b.turn
	_ = b.folder.Close() // Close may be repeated.
	return nil
}

func (b *box) Files() sandbox.Files { return b.files }

// Exec writes the output once the run has ended.
func (b *box) Exec(ctx context.Context, cmd sandbox.Command) (exit sandbox.Exit, err error) {
	if cmd.Stdin != nil || cmd.User != "" {
		return exit, problem.New(problem.Invalid, "the driver %s has no standard input and one account: %w", Name, errors.ErrUnsupported)
	}
	if err := guest.CheckEnv(cmd.Env); err != nil {
		return exit, err
	}
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return exit, ctx.Err()
	}
	running, cancel := remote.Within(ctx, time.Duration(seconds(cmd))*time.Second+queueTime)
	defer cancel()
	defer context.AfterFunc(b.life, cancel)()
	if b.life.Err() == nil {
		exit, err = b.run(running, cmd)
	}
	if b.life.Err() != nil {
		err = fmt.Errorf("%w: it was closed", sandbox.ErrGone)
	}
	return exit, err
}

func (b *box) run(ctx context.Context, cmd sandbox.Command) (exit sandbox.Exit, err error) {
	task, err := pack(b.spec.Work, cmd)
	if err != nil {
		return exit, err
	}
	rental, err := b.driver.Rent(ctx)
	if err != nil {
		return exit, err
	}
	defer func() { _ = rental.End(err) }() // A run that stays is on record.
	api := b.driver.api
	path, err := b.driver.dispatch(ctx, rental.Name, task)
	if err != nil {
		return exit, err
	}
	run, err := api.Await(ctx, path, 10*time.Second, func(run gjson.Result) bool { return run.Get("status").Str == "completed" })
	if err != nil {
		return exit, err
	} else if conclusion := run.Get("conclusion").Str; conclusion != "success" {
		return exit, api.Fail("the workflow's run has ended in %s", conclusion)
	}
	if err := os.MkdirAll(b.spec.State, 0o700); err != nil {
		return exit, err
	}
	file, err := os.Create(filepath.Join(b.spec.State, "result.zip"))
	if err != nil {
		return exit, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	result, err := b.driver.download(ctx, path, file)
	if err != nil {
		return exit, err
	}
	return b.unpack(ctx, result, cmd, rental.Name)
}

// download fetches a run's artifact into a file.
func (r repository) download(ctx context.Context, run string, file *os.File) (fs.FS, error) {
	api := r.api.With(remote.Repeats)
	list, err := api.Call(ctx, http.MethodGet, run+"/artifacts?name=result", nil)
	if err != nil {
		return nil, err
	}
	answer, err := api.Do(ctx, http.MethodGet, "/actions/artifacts/"+url.PathEscape(list.Get("artifacts.0.id").String())+"/zip", "", nil)
	if err != nil {
		return nil, err
	}
	_ = answer.Body.Close()
	// The address is signed, and the token is not for its host.
	address := answer.Header.Get("Location")
	if strings.HasPrefix(api.URL, "https:") && !strings.HasPrefix(address, "https:") {
		return nil, api.Fail("it gave no encrypted address for the artifact")
	}
	answer, err = remote.API{Provider: Name, URL: address, Patience: remote.Repeats}.Do(ctx, http.MethodGet, "", "", nil)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	size, err := io.Copy(file, io.LimitReader(answer.Body, maxArtifactBytes+1))
	if err != nil {
		return nil, api.Unanswered(ctx, err)
	} else if size > maxArtifactBytes {
		return nil, problem.New(problem.TooLarge, "the command's output and files are over %d MiB", maxArtifactBytes>>20)
	}
	archive, err := openZip(file, size)
	if err != nil {
		return nil, api.Fail("its artifact cannot be read: %v", err)
	}
	return archive, nil
}

// maxIndexBytes bounds an artifact's list of members, which is kept in memory. The workflow makes four.
const maxIndexBytes = 1 << 20

func openZip(file io.ReaderAt, size int64) (*zip.Reader, error) {
	index := &rationed{file, maxIndexBytes}
	archive, err := zip.NewReader(index, size)
	index.left = math.MaxInt64
	return archive, err
}

// rationed fails once so many bytes have been read.
type rationed struct {
	file io.ReaderAt
	left int64
}

func (r *rationed) ReadAt(p []byte, offset int64) (int, error) {
	if r.left -= int64(len(p)); r.left < 0 {
		return 0, fmt.Errorf("its list of members has more than %d MiB", maxIndexBytes>>20)
	}
	return r.file.ReadAt(p, offset)
}

// unpack changes the work folder only once all of the new one has been checked and stored.
func (b *box) unpack(ctx context.Context, result fs.FS, cmd sandbox.Command, holder string) (exit sandbox.Exit, err error) {
	read := func(name string, limit int64, use func(io.Reader) error) error {
		member, err := result.Open(name)
		if err != nil {
			return b.driver.api.Fail("its artifact lacks %s", name)
		}
		defer member.Close()
		return use(io.LimitReader(member, limit))
	}
	var took int
	err = read("exit", 64, func(r io.Reader) error {
		if _, err := fmt.Fscan(r, &exit.Code, &took); err != nil {
			return b.driver.api.Fail("its artifact has no exit code")
		}
		return nil
	})
	if err != nil {
		return exit, err
	}
	exit.TimedOut = exit.Code == killedCode && took >= seconds(cmd)
	copyTo := func(w io.Writer) func(io.Reader) error {
		return func(r io.Reader) error {
			_, err := io.Copy(cmp.Or(w, io.Discard), r)
			return err
		}
	}
	if err := cmp.Or(read("stdout", maxOutputBytes, copyTo(cmd.Stdout)), read("stderr", maxOutputBytes, copyTo(cmd.Stderr))); err != nil {
		return exit, err
	}
	return exit, read("work.tar", 2*maxArtifactBytes, func(r io.Reader) error {
		store := b.driver.snapshots
		work, err := store.Import(ctx, r, snapshot.Limits{Bytes: min(cmp.Or(b.spec.Limits.DiskBytes, maxArtifactBytes), maxArtifactBytes)})
		if err == nil {
			err = work.Commit(holder)
		}
		if err != nil {
			return err
		}
		return store.Restore(context.WithoutCancel(ctx), work.Root, b.spec.Work)
	})
}
