// Command payload does, inside a test's pod, what a shell cannot.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

func main() {
	commands := map[string]func(args []string){
		"eat": eat, "signal-init": signalInit, "syscalls": syscalls, "swap": swap,
		"snoop": snoop, "trace-init": traceInit, "health": serveHealth, "accept": accept,
		"echo": echo, "ask-udp": askUDP, "serve": serve, "outlive-first-thread": outliveFirstThread,
	}
	commands[os.Args[1]](os.Args[2:])
}

// Only from here can main be kept on the first thread.
func init() { runtime.LockOSThread() }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// eat touches that many MiB.
func eat(args []string) {
	size, err := strconv.Atoi(args[0])
	check(err)
	memory := make([]byte, size<<20)
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
	runtime.KeepAlive(memory)
}

// outliveFirstThread leaves a live process that looks like a zombie.
func outliveFirstThread([]string) {
	go time.Sleep(time.Hour)
	_, _, _ = unix.Syscall(unix.SYS_EXIT, 0, 0, 0)
}

// signalInit sends PID 1 every signal but the two that ask for a stop, by kill
// and by sigqueue.
func signalInit([]string) {
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2)
	for number := unix.Signal(1); number <= 64; number++ {
		if number == unix.SIGTERM || number == unix.SIGINT {
			continue
		}
		check(unix.Kill(1, number))
		const fromQueue = -1
		info := unix.Siginfo{Signo: int32(number), Code: fromQueue}
		if _, _, errno := unix.Syscall(
			unix.SYS_RT_SIGQUEUEINFO,
			1,
			uintptr(number),
			uintptr(unsafe.Pointer(&info)),
		); errno != 0 {
			log.Fatal(errno)
		}
	}
}

// syscalls prints the verdict on harmless calls that filters tend to judge.
func syscalls([]string) {
	for _, call := range []struct {
		name         string
		number, a, b uintptr
	}{
		{"getpid", unix.SYS_GETPID, 0, 0},
		{"getpriority", unix.SYS_GETPRIORITY, 0, 0},
		{"getpriority-high", unix.SYS_GETPRIORITY, 1 << 32, 0},
		{"unshare", unix.SYS_UNSHARE, 0, 0},
		{"clone3", unix.SYS_CLONE3, 0, 0},
		{"clone-namespace", unix.SYS_CLONE, unix.CLONE_NEWNS | unix.CLONE_FS, 0},
		{"keyctl", unix.SYS_KEYCTL, 9999, 0},
		{"personality-query", unix.SYS_PERSONALITY, 0xffffffff, 0},
		{"personality-fixed-addresses", unix.SYS_PERSONALITY, 0x40000, 0},
		{"socket-unix", unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM},
		{"socket-vsock", unix.SYS_SOCKET, unix.AF_VSOCK, 9999},
		{"setns", unix.SYS_SETNS, 9999, 0},
		{"io_uring_setup", unix.SYS_IO_URING_SETUP, 0, 0},
		{"unknown", 1000, 0, 0},
	} {
		_, _, errno := unix.Syscall(call.number, call.a, call.b, 0)
		fmt.Println(call.name, int(errno))
	}
}

// swap exchanges two paths again and again.
func swap(args []string) {
	for {
		check(unix.Renameat2(unix.AT_FDCWD, args[0], unix.AT_FDCWD, args[1], unix.RENAME_EXCHANGE))
	}
}

// snoop prints each process that it can look into while that is still podinit.
func snoop([]string) {
	for {
		entries, err := os.ReadDir("/proc")
		check(err)
		for _, entry := range entries {
			if program, err := os.Readlink(
				"/proc/" + entry.Name() + "/exe",
			); err == nil && program != "/bin/busybox" &&
				program != "/bin/payload" {
				fmt.Println("saw", entry.Name(), program)
			}
		}
	}
}

// traceInit prints what comes of attaching to PID 1, without stopping it.
func traceInit([]string) { fmt.Println("ptrace:", unix.PtraceSeize(1)) }

// serveHealth is a real gRPC health server. It is not serving until SIGUSR1.
func serveHealth(args []string) {
	begin := make(chan os.Signal, 1)
	signal.Notify(begin, unix.SIGUSR1)
	listener, err := net.Listen("tcp", "127.0.0.1:"+args[0])
	check(err)
	server, status := grpc.NewServer(), health.NewServer()
	status.SetServingStatus("", healthpb.HealthCheckResponse_NOT_SERVING)
	healthpb.RegisterHealthServer(server, status)
	go func() {
		<-begin
		status.SetServingStatus("", healthpb.HealthCheckResponse_SERVING)
	}()
	check(server.Serve(listener))
}

// accept answers one connection on the first socket that it was handed.
func accept([]string) {
	fmt.Println("fds", os.Getenv("LISTEN_FDS"), "mine", os.Getenv("LISTEN_PID") == strconv.Itoa(os.Getpid()))
	listener, err := net.FileListener(os.NewFile(3, "socket"))
	check(err)
	connection, err := listener.Accept()
	check(err)
	_, err = fmt.Fprintln(connection, "activated")
	check(err)
}

// echo sends back what it gets on a port, over TCP and UDP.
func echo(args []string) {
	datagrams, err := net.ListenPacket("udp", "127.0.0.1:"+args[0])
	check(err)
	listener, err := net.Listen("tcp", ":"+args[0])
	check(err)
	go func() {
		for buffer := make([]byte, 1<<16); ; {
			n, client, err := datagrams.ReadFrom(buffer)
			check(err)
			_, _ = datagrams.WriteTo(buffer[:n], client)
		}
	}()
	for {
		client, err := listener.Accept()
		check(err)
		go func() {
			_, _ = io.Copy(client, client)
			_ = client.Close()
		}()
	}
}

// askUDP prints the answer to each word, sent from a socket of its own. A
// connected socket takes an answer only from the address that it asked.
func askUDP(args []string) {
	for _, word := range args[1:] {
		server, err := net.Dial("udp", args[0])
		check(err)
		check(server.SetDeadline(time.Now().Add(time.Minute)))
		_, err = io.WriteString(server, word)
		check(err)
		buffer := make([]byte, 1<<16)
		n, err := server.Read(buffer)
		check(err)
		fmt.Println(string(buffer[:n]))
	}
}
