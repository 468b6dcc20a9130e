package network

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

// identify says who it is and whom it sees: over HTTP on port 8080, and for each line or datagram on ports 5432 and
// 7000. It ends at SIGTERM at once, whatever it is doing.
func identify([]string) {
	name := must(os.Hostname()) + os.Getenv("VERSION")
	answer := func(client string) string { return name + " " + hostOf(client) + "\n" }
	for _, port := range []string{":5432", ":7000"} {
		serveStreams(port, func(client net.Conn) {
			for lines := bufio.NewScanner(client); lines.Scan(); {
				_, _ = io.WriteString(client, answer(client.RemoteAddr().String()))
			}
		})
	}
	datagrams := must(net.ListenPacket("udp", ":7000"))
	go func() {
		for buffer := make([]byte, 100); ; {
			n, client, _ := datagrams.ReadFrom(buffer)
			fmt.Printf("datagram %s\n", strings.TrimSpace(string(buffer[:n])))
			_, _ = datagrams.WriteTo([]byte(answer(client.String())), client)
		}
	}()
	_ = http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := os.Stat("/tmp/unready"); err == nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		if r.Method == http.MethodPost {
			time.Sleep(10 * time.Millisecond)
		}
		_, _ = io.WriteString(w, answer(r.RemoteAddr))
	}))
}

// reach prints what each target answers, as in http:web:80, tcp:db:5432 or udp:db:7000. One that begins with "no-"
// should stay silent, and is given little time.
func reach(targets []string) {
	answers := make([]string, len(targets))
	var asking sync.WaitGroup
	for i, target := range targets {
		asking.Go(func() { answers[i] = reachOne(target) })
	}
	asking.Wait()
	for i, target := range targets {
		fmt.Printf("%s: %s\n", target, answers[i])
	}
}

func reachOne(target string) string {
	timeout := podtest.Timeout / 4
	target, silent := strings.CutPrefix(target, "no-")
	if silent {
		timeout = 700 * time.Millisecond
	}
	transport, address, _ := strings.Cut(target, ":")
	question := "hello\n"
	if transport == "http" {
		transport, question = "tcp", "GET / HTTP/1.0\r\nHost: "+address+"\r\n\r\n"
	}
	conn, err := net.DialTimeout(transport, address, timeout)
	var answer string
	if err == nil {
		defer func() { _ = conn.Close() }()
		_ = conn.SetDeadline(time.Now().Add(timeout))
		_, _ = io.WriteString(conn, question)
		answer, err = readAnswer(bufio.NewReader(conn), question != "hello\n")
	}
	var notFound *net.DNSError
	var timedOut net.Error
	switch {
	case err == nil:
		return strings.TrimSpace(answer)
	case errors.As(err, &notFound) && notFound.IsNotFound:
		return "no such name"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "refused"
	case errors.Is(err, syscall.ENETUNREACH):
		return "no route"
	case errors.As(err, &timedOut) && timedOut.Timeout() && (conn == nil || transport == "udp"):
		return "silence"
	default:
		return err.Error()
	}
}

func readAnswer(from *bufio.Reader, isHTTP bool) (string, error) {
	if !isHTTP {
		return from.ReadString('\n')
	}
	response, err := http.ReadResponse(from, nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// resolve prints the records of each question, as in a:web, srv:_http._tcp.web, cname:db or ptr:10.86.0.10.
func resolve(questions []string) {
	for _, question := range questions {
		var records []string
		switch kind, name, _ := strings.Cut(question, ":"); kind {
		case "a":
			records, _ = net.LookupHost(name)
		case "ptr":
			records, _ = net.LookupAddr(name)
		case "cname":
			target, _ := net.LookupCNAME(name)
			records = []string{target}
		case "srv":
			_, all, _ := net.LookupSRV("", "", name)
			for _, record := range all {
				records = append(records, fmt.Sprint(record.Target, ":", record.Port))
			}
		}
		slices.Sort(records)
		fmt.Println(question+":", records)
	}
}

// pound posts over a few connections that it keeps, and never tries a request again. It prints the name of each pod
// that it has not heard from before, and each failure. It ends when the file /tmp/enough appears.
func pound(args []string) {
	var mu sync.Mutex
	heard := map[string]bool{}
	var pounding sync.WaitGroup
	for range 4 {
		client := &http.Client{Transport: &http.Transport{}}
		pounding.Go(func() {
			for _, err := os.Stat("/tmp/enough"); err != nil; _, err = os.Stat("/tmp/enough") {
				name, err := post(client, args[0])
				mu.Lock()
				if err != nil {
					fmt.Println("failed:", err)
				} else if !heard[name] {
					heard[name] = true
					fmt.Println("heard", name)
				}
				mu.Unlock()
			}
		})
	}
	pounding.Wait()
	fmt.Println("done", slices.Sorted(maps.Keys(heard)))
}

func post(client *http.Client, url string) (name string, err error) {
	// A body that cannot be read again keeps the client from trying again.
	response, err := client.Post(url, "text/plain", io.MultiReader(strings.NewReader("x")))
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	name, _, _ = strings.Cut(string(body), " ")
	return name, err
}

// withoutNftables runs a command to which the kernel seems to lack netfilter's netlink.
func withoutNftables(command []string) {
	const load, ifEqual = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ
	// These are offsets in struct seccomp_data.
	const number, domain, protocol = 0, 16, 32
	filter := []unix.SockFilter{
		{Code: load, K: number},
		{Code: ifEqual, K: unix.SYS_SOCKET, Jf: 5},
		{Code: load, K: domain},
		{Code: ifEqual, K: unix.AF_NETLINK, Jf: 3},
		{Code: load, K: protocol},
		{Code: ifEqual, K: unix.NETLINK_NETFILTER, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPROTONOSUPPORT)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		log.Fatal(errno)
	}
	log.Fatal(syscall.Exec(must(exec.LookPath(command[0])), command, os.Environ()))
}
