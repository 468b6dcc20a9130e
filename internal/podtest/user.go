package podtest

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// A UserKind is what an ordinary user has been given.
type UserKind string

// The kinds of user.
const (
	// Equipped has 65,536 subordinate ids from 200000, and delegated cgroups.
	Equipped UserKind = "equipped"
	// Bare has neither.
	Bare UserKind = "bare"
)

const userVariable = "PODINIT_TEST_USER"

// User is the kind that RerunAs runs this test as, or empty.
func User() UserKind { return UserKind(os.Getenv(userVariable)) }

// becomeUser makes up the account, with id 4321, in mount and network namespaces of its own.
const becomeUser = `
set -e
cp -a "$1" files && cp "$2" test && mkdir tmp home && chown -hR 4321:4321 .
shift 2
{ cat /etc/passwd; echo "podtest:x:4321:4321::$PWD/home:/bin/sh"; } >passwd
: >subids
cgroups=
if [ "$PODINIT_TEST_USER" = equipped ]; then
	echo podtest:200000:65536 >subids
	while IFS=: read -r _ controllers own; do
		case ,$controllers, in
		,,) top=/sys/fs/cgroup/unified; [ -d $top ] || top=/sys/fs/cgroup ;;
		*,memory,* | *,pids,* | *,cpu,*) top=/sys/fs/cgroup/$controllers ;;
		*) continue ;;
		esac
		# Cgroup v2 gives no controller to the children of a cgroup with processes.
		[ $top != /sys/fs/cgroup ] || own=${own%/*}
		mkdir -p "$top$own/${PWD##*/}/shell" && chown -R 4321:4321 "$top$own/${PWD##*/}"
		cgroups="$cgroups $top$own/${PWD##*/}"
	done </proc/self/cgroup
fi
remove() {
	# A cgroup stays busy until its last process has finished exiting.
	for _ in $(seq 100); do find "$1" -depth -type d -delete 2>/dev/null && return; sleep 0.1; done
	find "$1" -depth -type d -delete
}
trap 'for cgroup in $cgroups; do remove "$cgroup"; done' EXIT
export cgroups HOME="$PWD/home" TMPDIR="$PWD/tmp" PODINIT_TEST_FILES="$PWD/files"
unshare -mn sh -ec '
	files/rootfs/bin/ip link set lo up
	for cgroup in $cgroups; do echo $$ >"$cgroup/shell/cgroup.procs"; done
	mount --bind passwd /etc/passwd; mount --bind subids /etc/subuid; mount --bind subids /etc/subgid
	exec setpriv --reuid 4321 --regid 4321 --clear-groups ./test "$@"' sh "$@"`

// RerunAs runs tests of this package again as an ordinary user. Each must pass.
func RerunAs(t *testing.T, kind UserKind, tests ...string) {
	t.Helper()
	if User() != "" {
		return
	}
	files := Files(t)
	Need(t, "newuidmap", "setpriv", "unshare")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// The directory of t.TempDir is closed to other users.
	dir, err := os.MkdirTemp("", "podtest-user-")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	cmd := exec.Command(
		"sh",
		"-c",
		becomeUser,
		"sh",
		files,
		self,
		"-test.v",
		"-test.parallel=3",
		"-test.run=^("+strings.Join(tests, "|")+")$",
	)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), userVariable+"="+string(kind), "XDG_STATE_HOME=")
	out, err := cmd.CombinedOutput()
	for _, test := range tests {
		if !strings.Contains(string(out), "--- PASS: "+test+" ") {
			t.Errorf("%s did not pass", test)
		}
	}
	if err != nil || t.Failed() {
		t.Errorf("as a user who is %s: %v\n%s", kind, err, out)
	}
}
