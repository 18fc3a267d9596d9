package install

import (
	"bytes"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

var cache = flag.String("install", "", "run the tests, with this `folder` as the user's cache; see scripts/test-install")

const (
	module = "github.com/tryst/tryst"
	tag    = "v0.999.0"
)

// A newcomer is a user with an empty home, who is not root. Its git finds tryst's URL
// in a local repository, and its Go finds other modules in this machine's module cache.
type newcomer struct {
	home       string
	environ    []string
	credential *syscall.Credential
}

func newNewcomer(t *testing.T) *newcomer {
	if *cache == "" {
		t.Skip("needs -install; run scripts/test-install")
	}
	modules := strings.TrimSpace(output(t, exec.Command("go", "env", "GOMODCACHE")))
	proxy := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(modules, "cache", "download"))))
	t.Cleanup(proxy.Close)

	u := &newcomer{home: t.TempDir()}
	u.environ = []string{
		"HOME=" + u.home, "PATH=" + os.Getenv("PATH"), "XDG_CACHE_HOME=" + *cache,
		"GOPRIVATE=" + module, "GOPROXY=" + proxy.URL, "GOSUMDB=off", "GOTOOLCHAIN=local", "GIT_ALLOW_PROTOCOL=file",
		// Nearly all of these tests' time is the compiler's. With -trimpath, as in make dist, most packages are
		// compiled once. No test reads debugging information, and a compiler with more memory collects less often.
		"GOFLAGS=-trimpath -modcacherw -gcflags=all=-dwarf=false -ldflags=-w", "GOGC=400",
		"module=" + module, "tag=" + tag,
	}
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		ok(t, err)
		uid, err := strconv.Atoi(nobody.Uid)
		ok(t, err)
		gid, err := strconv.Atoi(nobody.Gid)
		ok(t, err)
		ok(t, os.Chmod(filepath.Dir(u.home), 0o755))
		ok(t, os.Chown(u.home, uid, gid))
		u.credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	u.publish(t)
	return u
}

// publish makes the checkout's files, committed or not, a release in ~/tryst.git, with a clone in ~/source.
func (u *newcomer) publish(t *testing.T) {
	files := output(t, exec.Command("bash", "-eo", "pipefail", "-c",
		"cd ../../..; git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -cT -"))
	cmd := u.command(t, `
		git config --global user.name newcomer
		git config --global user.email newcomer@example.invalid
		git config --global "url.file://$HOME/tryst.git.insteadOf" "https://$module"
		git init -q -b main source
		cd source
		tar -x
		git add .
		git commit -qm Release
		git tag $tag
		git clone -q --bare . ../tryst.git`)
	cmd.Stdin = strings.NewReader(files)
	output(t, cmd)
}

func (u *newcomer) command(t *testing.T, script string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "bash", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = u.home, u.environ
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: u.credential}
	return cmd
}

// run returns the output of a script, which must succeed, and must print each of the texts.
func (u *newcomer) run(t *testing.T, script string, texts ...string) string {
	t.Helper()
	out := output(t, u.command(t, script))
	for _, text := range texts {
		if !strings.Contains(out, text) {
			t.Errorf("want %q from %s:\n%s", text, script, out)
		}
	}
	return out
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
