package install

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tryst/tryst/rendezvous"
)

// commands sets variables to the archives' commands. $old and $arm64 run on the oldest glibc that they claim to.
const commands = `
	sysroots=$(source/scripts/install-sysroots)
	lib=$sysroots/x86_64-conda-linux-gnu/sysroot/lib64
	amd64="$HOME/tryst-$tag-linux-amd64/tryst"
	old="$lib/ld-linux-x86-64.so.2 --library-path $lib $amd64"
	arm64="qemu-aarch64 -L $sysroots/aarch64-conda-linux-gnu/sysroot $HOME/tryst-$tag-linux-arm64/tryst"
`

// byTurns is a script that runs a job over TCP, whose even ranks run one command and whose odd ranks another.
func byTurns(flags, even, odd string) string {
	return commands + fmt.Sprintf(`export even="%s" odd="%s"
		$amd64 run --timeout 2m --transport tcp --interfaces lo %s bash -c '((PMI_RANK %% 2)) && exec $odd || exec $even'`, even, odd, flags)
}

func TestInstall(t *testing.T) {
	u := newNewcomer(t)
	u.run(t, `make -C source dist
		(cd source/build/dist && sha256sum -c SHA256SUMS)
		for archive in source/build/dist/*.tar.gz; do tar -xf $archive; done`, "amd64.tar.gz: OK", "arm64.tar.gz: OK")
	u.run(t, `mkdir job
		cd job
		cp ../source/internal/test/install/testdata/job/main.go .
		go mod init example.invalid/job
		go get $module/engine
		go build -o amd64 &
		GOARCH=arm64 go build -o arm64
		wait $!
		cat go.mod`, module+" "+tag)

	for name, test := range map[string]func(*testing.T, *newcomer){
		"archives": testArchives, "completion": testCompletion, "go install": testGoInstall,
		"without cgo": testWithoutCgo, "arm64 with amd64": testMixedJobs,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, u)
		})
	}
}

func testArchives(t *testing.T, u *newcomer) {
	for arch, command := range map[string]string{"amd64": "$old", "arm64": "$arm64"} {
		u.run(t, commands+command+" version", "tryst "+tag+"\n", "linux/"+arch, "rdma:     built in")
		u.run(t, "cd tryst-$tag-linux-"+arch+"; ls README.md docs/install.md completions/{tryst.bash,_tryst,tryst.fish} third-party/github.com/spf13/cobra/LICENSE*")
	}
	u.run(t, commands+"$amd64 run --timeout 2m -n 3 job/amd64", "0 amd64 shm", "1 amd64 shm", "2 amd64 shm")

	const bench = " bench latency --validation -m 8:1M -i 3 -x 1"
	u.run(t, byTurns("-n 2", "$old"+bench, "$arm64"+bench), "\n8 ", "\n1048576 ")
}

func testCompletion(t *testing.T, u *newcomer) {
	u.run(t, `set +e
		cd tryst-$tag-linux-amd64
		PATH=$PWD:$PATH
		source /usr/share/bash-completion/bash_completion
		source completions/tryst.bash
		COMP_LINE='tryst run --protocol hy' COMP_WORDS=($COMP_LINE) COMP_CWORD=3 COMP_POINT=${#COMP_LINE}
		$(complete -p tryst | sed 's/.* -F //') hy --protocol
		echo "[${COMPREPLY[*]}]"`, "[hybrid]")
}

func testGoInstall(t *testing.T, u *newcomer) {
	u.run(t, `go install $module/cmd/tryst@latest $module/examples/hello@latest
		go/bin/tryst version
		go/bin/tryst run --timeout 2m -n 2 go/bin/hello
		go/bin/tryst run --timeout 2m -n 2 job/amd64`, "tryst "+tag+"\n", "rdma:     built in", "hello from rank 1 of 2", "0 amd64 shm", "1 amd64 shm")
}

// One build shows that every package compiles both for arm64 and without cgo. Only the command is linked.
func testWithoutCgo(t *testing.T, u *newcomer) {
	u.run(t, `export CGO_ENABLED=0 GOARCH=arm64
		go build -C source ./...
		go build -C source -o ~/plain/ ./cmd/tryst
		qemu-aarch64 plain/tryst version`, "linux/arm64", "rdma:     not built in")
}

func testMixedJobs(t *testing.T, u *newcomer) {
	for _, protocol := range rendezvous.Forceable() {
		out := u.run(t, byTurns("-n 4 --protocol "+protocol.String(), "job/amd64", "qemu-aarch64 job/arm64"),
			"0 amd64 tcp", "1 arm64 tcp", "2 amd64 tcp", "3 arm64 tcp")
		if protocol != rendezvous.Auto && strings.Count(out, protocol.String()) != 4 {
			t.Errorf("not every rank sent by %v:\n%s", protocol, out)
		}
	}
}
