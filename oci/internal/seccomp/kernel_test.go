package seccomp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const childVariable = "SECCOMP_TEST_CHILD"

// attempt is a syscall for the child to make.
type attempt struct {
	Number uintptr
	Args   [argumentCount]uintptr
	Compat bool // through the 32-bit entry point
}

// trial is the child's input.
type trial struct {
	Filter   *Filter
	Attempts []attempt
}

// Locking in init keeps the main thread for TestMain, so no filter lands on it.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		m.Run()
	} else if err := runChild(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// load confines the calling goroutine's thread, which ends with the goroutine.
func load(filter *Filter) (time.Duration, error) {
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter.Program)), Filter: &filter.Program[0]}
	start := time.Now()
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, uintptr(filter.Flags),
		uintptr(unsafe.Pointer(&program))); errno != 0 {
		return 0, errno
	}
	return time.Since(start), nil
}

// runChild prints the outcome of each attempt, until its thread is gone.
func runChild() error {
	var trial trial
	if err := json.NewDecoder(os.Stdin).Decode(&trial); err != nil {
		return err
	}
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return err
	}
	thread, done := make(chan int, 1), make(chan error, 1)
	go func() {
		_, err := load(trial.Filter)
		thread <- unix.Gettid()
		for i := 0; err == nil && i < len(trial.Attempts); i++ {
			if errno := trial.Attempts[i].make(); errno != 0 {
				fmt.Println(unix.ErrnoName(errno))
			} else {
				fmt.Println("ok")
			}
		}
		done <- err
	}()
	for tid := <-thread; unix.Tgkill(os.Getpid(), tid, 0) == nil; {
		time.Sleep(time.Millisecond)
	}
	if len(done) == 0 {
		fmt.Println("thread-killed")
		return nil
	}
	return <-done
}

func (a attempt) make() unix.Errno {
	if a.Compat {
		return a.makeCompat()
	}
	_, _, errno := unix.Syscall6(a.Number, a.Args[0], a.Args[1], a.Args[2], a.Args[3], a.Args[4], a.Args[5])
	return errno
}

// makeCompat runs "int 0x80; ret" on amd64. Go passes the first two arguments and
// the result in the registers that the 32-bit entry point uses.
func (a attempt) makeCompat() unix.Errno {
	code, err := unix.Mmap(-1, 0, 3, unix.PROT_READ|unix.PROT_WRITE|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		panic(err)
	}
	copy(code, []byte{0xcd, 0x80, 0xc3})
	closure := new(&code[0])
	result := (*(*func(number, first uintptr) int32)(unsafe.Pointer(&closure)))(a.Number, a.Args[0])
	return unix.Errno(max(0, -result))
}

// outcomes makes the attempts in a child under the profile. It gives a word for
// each, and one more if the child did not survive.
func outcomes(t *testing.T, profile *specs.LinuxSeccomp, attempts ...attempt) string {
	t.Helper()
	filter, err := Compile(profile)
	if err != nil {
		t.Fatal(err)
	}
	input, err := json.Marshal(trial{filter, attempts})
	if err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	child := exec.CommandContext(t.Context(), "/proc/self/exe")
	// A thread killed inside Go code never gives back its processor.
	child.Env = append(os.Environ(), childVariable+"=1", "GOMAXPROCS=4", "GOGC=off")
	child.Stdin, child.Stderr = bytes.NewReader(input), &stderr
	output, err := child.Output()
	if child.ProcessState == nil {
		t.Fatal(err)
	}
	words := strings.Fields(string(output))
	switch status := child.ProcessState.Sys().(syscall.WaitStatus); {
	case status.Signaled() && status.Signal() == unix.SIGSYS:
		words = append(words, "process-killed")
	case strings.HasPrefix(stderr.String(), "SIGSYS"):
		words = append(words, "trapped")
	case err != nil:
		words = append(words, "crashed:", err.Error(), stderr.String())
	}
	return strings.Join(words, " ")
}

func expectOutcomes(t *testing.T, want string, profile *specs.LinuxSeccomp, attempts ...attempt) {
	t.Helper()
	if got := outcomes(t, profile, attempts...); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// getppid ignores its arguments, but a filter sees them.
func getppid(args ...uintptr) attempt {
	a := attempt{Number: unix.SYS_GETPPID}
	copy(a.Args[:], args)
	return a
}

func TestKernelCarriesOutEachAction(t *testing.T) {
	for action, want := range map[specs.LinuxSeccompAction]string{
		specs.ActAllow:       "ok ok",
		specs.ActLog:         "ok ok",
		specs.ActErrno:       "ok EPERM",
		specs.ActTrace:       "ok ENOSYS", // with no tracer attached
		specs.ActTrap:        "ok trapped",
		specs.ActKill:        "ok thread-killed",
		specs.ActKillThread:  "ok thread-killed",
		specs.ActKillProcess: "ok process-killed",
	} {
		t.Run(string(action), func(t *testing.T) {
			profile := allowAllBut(specs.LinuxSyscall{
				Names: []string{"getppid"}, Action: action, Args: []condition{equals(0, 1)},
			})
			expectOutcomes(t, want, profile, getppid(0), getppid(1))
		})
	}
}

func TestKernelComparesWholeArguments(t *testing.T) {
	const value = 5<<32 | 7
	for op, want := range map[specs.LinuxSeccompOperator]string{
		specs.OpEqualTo:      "ok ok EDOM ok ok",
		specs.OpNotEqual:     "EDOM EDOM ok EDOM EDOM",
		specs.OpLessThan:     "EDOM EDOM ok ok ok",
		specs.OpLessEqual:    "EDOM EDOM EDOM ok ok",
		specs.OpGreaterThan:  "ok ok ok EDOM EDOM",
		specs.OpGreaterEqual: "ok ok EDOM EDOM EDOM",
		specs.OpMaskedEqual:  "ok ok EDOM ok EDOM",
	} {
		t.Run(string(op), func(t *testing.T) {
			var attempts []attempt
			for _, last := range []uintptr{math.MaxUint32, value - 1, value, value + 1, value + 8<<32} {
				attempts = append(attempts, getppid(0, 0, 0, 0, 0, last))
			}
			expectOutcomes(t, want, allowAllBut(deny("getppid", unix.EDOM, condition{
				Index: 5, Op: op, Value: value, ValueTwo: value,
			})), attempts...)
		})
	}
}

func TestKernelTakesALongProgram(t *testing.T) {
	expectOutcomes(t, "EDOM ok EDOM ok EDOM ok", denyMultiplesOfThree(3000),
		getppid(0), getppid(1), getppid(4500), getppid(4501), getppid(8997), getppid(9000))
}

func TestKernelAcceptsRandomPrograms(t *testing.T) {
	for seed := range uint64(20) {
		profile, _ := overlappingProfile(newDice(seed), nativeFamily())
		profile.DefaultAction = specs.ActAllow
		// The child needs these for itself.
		profile.Syscalls = slices.DeleteFunc(profile.Syscalls,
			func(e specs.LinuxSyscall) bool { return e.Names[0] == "futex" })
		expectOutcomes(t, "ok", profile, attempt{Number: unix.SYS_GETUID})
	}
}

func TestKernelEnforcesDockerProfile(t *testing.T) {
	const readPersonality = math.MaxUint32
	expectOutcomes(t, "ok ok EPERM EPERM ENOSYS ENOSYS", dockerProfile(t, defaultCapabilities()),
		getppid(),
		attempt{Number: unix.SYS_PERSONALITY, Args: [argumentCount]uintptr{readPersonality}},
		attempt{Number: unix.SYS_PERSONALITY, Args: [argumentCount]uintptr{1<<32 | readPersonality}},
		attempt{Number: unix.SYS_UNSHARE},
		attempt{Number: unix.SYS_CLONE3},
		attempt{Number: 1000})
	expectOutcomes(t, "ok EINVAL", dockerProfile(t, []string{"CAP_SYS_ADMIN"}), attempt{Number: unix.SYS_UNSHARE},
		attempt{Number: unix.SYS_CLONE3})
}

func benchmarkLoad(b *testing.B, filter *Filter) {
	var times []time.Duration
	for b.Loop() {
		done := make(chan error)
		go func() {
			elapsed, err := load(filter)
			times = append(times, elapsed)
			done <- err
		}()
		if err := <-done; err != nil {
			b.Fatal(err)
		}
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2]), "ns/op")
	b.ReportMetric(float64(len(filter.Program)), "instructions")
}

// BenchmarkLoad gives the median time of the seccomp call alone.
func BenchmarkLoad(b *testing.B) {
	for name, profile := range map[string]*specs.LinuxSeccomp{
		"docker": dockerProfile(b, defaultCapabilities()), "empty": allowAllBut(),
	} {
		b.Run(name, func(b *testing.B) {
			filter, err := Compile(profile)
			if err != nil {
				b.Fatal(err)
			}
			benchmarkLoad(b, filter)
		})
	}
}
