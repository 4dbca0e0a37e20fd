package e2e

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"flint.example/flint/internal/access"
	"flint.example/flint/internal/cloud"
	"flint.example/flint/internal/testenv"
)

// withSSH returns a doorway whose folder has the ssh configuration "config".
func withSSH(t *testing.T) *doorway {
	testenv.Program(t, "ssh")
	d := newDoorway(t)
	d.write("config", []byte(d.run(0, "StrictHostKeyChecking yes", "flint", "sandbox", "ssh-config")+"\n  BatchMode yes\n"), 0o600)
	return d
}

func (d *doorway) write(name string, content []byte, mode os.FileMode) {
	name = filepath.Join(d.dir, name)
	d.must(errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, content, mode)))
}

func (d *doorway) read(name string) string {
	content, err := os.ReadFile(filepath.Join(d.dir, name))
	d.must(err)
	return string(content)
}

func (d *doorway) ssh(id string, rest ...string) []string {
	return append([]string{"ssh", "-F", "config", id + "@flint"}, rest...)
}

func (d *doorway) login(id, password string) (*ssh.Client, error) {
	c, err := ssh.Dial("tcp", d.sshAddr, &ssh.ClientConfig{
		User: id, Auth: []ssh.AuthMethod{ssh.Password(password)},
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if ssh.FingerprintSHA256(key) != d.hostKey {
				d.t.Error("the host key is not the announced one")
			}
			return nil
		},
	})
	if err == nil {
		context.AfterFunc(d.ctx, func() { c.Close() })
	}
	return c, err
}

func TestSSHRunsCommandsThroughTheAPI(t *testing.T) {
	d := withSSH(t)
	d.run(3, "^/home/user\n(?s:.*)oops", "flint", "sandbox", "ssh", d.id, "-F", "none", "pwd; echo oops >&2; exit 3")
	d.run(0, "^/root /dev/pts/", d.ssh(d.id+"+root", "-tt", "echo $HOME $(tty)")...)
	d.run(0, `^a b\n$`, d.ssh(d.id, "-o", `SetEnv X="a b"`, "echo $X")...)
	d.run(255, `no such account.*"bob"`, d.ssh(d.id+"+bob", "true")...)
	d.run(255, `there is no sandbox "nosuch"`, d.ssh("nosuch", "true")...)
	d.run(0, "-R is not served", d.ssh(d.id, "-R", "9000:localhost:9000", "true")...)
	for _, action := range []string{"pause", "hibernate"} {
		d.must(d.act(d.id, action))
		d.run(0, "^awake", d.ssh(d.id, "echo awake")...)
	}
	virtual := d.create(cloud.Options{Driver: "virtual"})
	d.run(0, "^HI", d.ssh(virtual, "echo hi | tr a-z A-Z")...)
	d.run(255, "no SFTP", "scp", "-F", "config", "config", virtual+"@flint:")

	// A command is hung up when its client goes, though the server runs under nohup, and is told of the end of its sandbox.
	d.run(0, `^SigIgn:\s0+\n`, d.ssh(d.id, "grep SigIgn /proc/self/status")...)
	client, output := d.background(d.ssh(d.id, "mkfifo gone; trap 'trap : HUP; echo hung up > gone' HUP; sleep 600 & echo ready; wait")...)
	d.hear(output, "ready")
	kill(client)
	d.run(0, "hung up", d.ssh(d.id, "cat gone")...)
	_, output = d.background(d.ssh(d.id, "echo ready; sleep 600")...)
	d.hear(output, "ready")
	d.must(d.act(d.id, "stop"))
	d.hear(output, "flint: ")

	// The host key lasts, and no other will do.
	if strings.Contains(d.read("config"), token) {
		t.Error("the configuration holds the token")
	}
	d.must(d.stop())
	d.start()
	d.run(255, "stopped", d.ssh(d.id, "true")...)
	d.must(errors.Join(d.stop(), os.Remove(filepath.Join(d.dir, "data", "ssh-host.secret"))))
	d.start()
	d.run(255, "Host key verification failed", d.ssh(d.id, "true")...)
}

func TestSSHCopiesFiles(t *testing.T) {
	d, large := withSSH(t), make([]byte, 3<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	d.write("tree/a b/large", large, 0o600)
	d.write("tree/read-only", []byte("r"), 0o444)
	d.write("tree/empty", nil, 0o755)
	remote := d.id + "@flint"
	d.run(0, "", "scp", "-F", "config", "-r", "tree", remote+":~/")
	d.run(0, "^600 444 755", d.ssh(d.id, "cd tree; echo $(stat -c %a 'a b/large' read-only empty)")...)
	d.must(d.act(d.id, "hibernate"))
	d.run(0, "", "scp", "-F", "config", "-rp", remote+":tree", "back")
	d.run(0, "^$", "diff", "-r", "tree", "back")

	d.write("start", large[:100_001], 0o600)
	d.write("batch", []byte(`put start whole
reput "tree/a b/large" whole
mkdir folder
rename whole folder/whole
ln -s whole folder/link
chmod 640 folder/whole
-rmdir folder
-rm folder
-get missing
ls -l folder
get folder/link whole
rm folder/link
rm folder/whole
rmdir folder
`), 0o600)
	d.run(0, `(?s)\nl.* link\n-rw-r----- .* 3145745 .*rmdir.*Failure.*delete.*Failure.*missing" not found`, "sftp", "-F", "config", "-b", "batch", remote)
	if d.read("whole") != string(large) {
		t.Error("a resumed upload differs from its source")
	}

	testenv.Program(t, "/usr/bin/rsync")
	d.run(0, "", "rsync", "-a", "-e", "ssh -F config", "tree/", remote+":/work/synced")
	d.run(0, "^$", d.ssh(d.id, "diff -r tree /work/synced")...)
}

func TestSSHForwardsOnlyToTheSandbox(t *testing.T) {
	d := withSSH(t)
	d.serveSite(d.id)
	socket := filepath.Join(d.dir, "s")
	_, output := d.background(d.ssh(d.id, "-L", socket+":localhost:8000", "echo ready; cat")...)
	d.hear(output, "ready")
	conn, err := net.Dial("unix", socket)
	d.must(err)
	defer conn.Close()
	// The answer comes after the client has closed its half.
	_, err = io.WriteString(conn, "GET /forwarded HTTP/1.1\r\n\r\n")
	d.must(errors.Join(err, conn.(*net.UnixConn).CloseWrite()))
	if answer, err := io.ReadAll(conn); err != nil || !bytes.Contains(answer, []byte("GET /forwarded")) {
		t.Errorf("got %q, %v", answer, err)
	}

	// The server's own port is open on the host, and not in the sandbox.
	d.run(255, "nothing listens", d.ssh(d.id, "-W", d.sshAddr)...)
	d.run(255, "own localhost", d.ssh(d.id, "-W", "elsewhere.invalid:8000")...)
	d.run(255, "no ports of its own", d.ssh(d.create(cloud.Options{Driver: "local"}), "-W", d.sshAddr)...)
}

func TestSSHLogsInByRegisteredKeys(t *testing.T) {
	d := withSSH(t)
	d.run(0, "", "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "laptop", "-f", "key")
	d.write("saved.pub", []byte("\uFEFF\r\n"+strings.TrimSpace(d.read("key.pub"))+"\r\n\r\n"), 0o600)
	address, port, _ := net.SplitHostPort(d.sshAddr)
	direct := func(command string) []string {
		return d.ssh(d.id, "-o", "ProxyCommand none", "-o", "HostName "+address, "-p", port, "-i", "key", "-o", "IdentitiesOnly yes", command)
	}
	keys := func(args ...string) []string { return slices.Concat([]string{"flint", "sandbox", "ssh-key"}, args) }
	// endedBy checks that a connection is open until end is called, and that there is no new one after it.
	endedBy := func(end func()) {
		t.Helper()
		_, output := d.background(direct("echo in; cat")...)
		d.hear(output, "^in\n")
		end()
		d.hangsUp(output)
		d.run(255, "Permission denied", direct("true")...)
	}
	d.run(2, "private key", keys("add", "key")...)
	d.key("other", "sandboxes:*")
	d.run(0, "", keys("add", "key.pub", "--workspace", "other")...)
	d.run(255, "Permission denied", direct("true")...)

	fingerprint := d.run(0, "^SHA256:", keys("add", "saved.pub")...)
	d.run(0, "laptop +admin +never", keys("list")...)
	endedBy(func() { d.run(0, "", keys("remove", fingerprint)...) })
	d.run(0, "", keys("add", "key.pub")...)
	endedBy(func() { d.run(0, "", keys("add", "key.pub", "--ttl", "1s")...) })

	maker := d.key("", "sandboxes:*")
	var key access.SSHKey
	if d.api(201, maker.Token, "POST /ssh/keys", `{"publicKey":"`+strings.TrimSpace(d.read("key.pub"))+`"}`, &key); !key.ExpiresAt.Equal(maker.Expires) {
		t.Errorf("the SSH key lasts until %v, and its maker until %v", key.ExpiresAt, maker.Expires)
	}
	endedBy(func() { d.revoke(maker) })
}

func TestSSHLogsInByTokens(t *testing.T) {
	d := newDoorway(t)
	key, sibling := d.key("", "sandboxes:write"), d.create(cloud.Options{})
	for name, password := range map[string]string{
		"no token": "", "a wrong token": "wrong", "a reader's key": d.key("", "sandboxes:read").Token, "a stranger's key": d.key("other", "sandboxes:*").Token,
		"a sibling's token": d.tokenOf(sibling, "/token"), "the preview token": d.tokenOf(d.id, "/previews/token"),
	} {
		if _, err := d.login(d.id, password); err == nil || !strings.Contains(err.Error(), "unable to authenticate") {
			t.Errorf("%s gave %v", name, err)
		}
	}
	var c *ssh.Client
	for _, password := range []string{token, d.tokenOf(d.id, "/token"), key.Token} {
		var err error
		c, err = d.login(d.id, password)
		d.must(err)
	}
	session, err := c.NewSession()
	d.must(err)
	output, err := session.StdoutPipe()
	d.must(errors.Join(err, session.RequestPty("vt100", 30, 100, nil)))
	d.must(session.Start(`while :; do was=$now now=$(stty size); [ "$now" = "$was" ] || echo $TERM $now; done`))
	d.hear(output, "vt100 30 100")
	d.must(session.WindowChange(40, 120))
	d.hear(output, "40 120")

	// Those who have not logged in are few, and do not count those who have.
	var strangers []net.Conn
	for greeting := "SSH-2.0"; strings.HasPrefix(greeting, "SSH-2.0"); {
		conn, err := net.Dial("tcp", d.sshAddr)
		d.must(err)
		defer conn.Close()
		greeting, err = bufio.NewReader(conn).ReadString('\n')
		if strangers = append(strangers, conn); err != nil || len(strangers) > 17 {
			t.Fatalf("connection %d got %q, %v", len(strangers), greeting, err)
		}
	}
	d.must(session.WindowChange(41, 121))
	d.hear(output, "41 121")
	d.revoke(key)
	if err := c.Wait(); !errors.Is(err, io.EOF) {
		t.Errorf("the connection of a revoked key ended with %v", err)
	}
}
