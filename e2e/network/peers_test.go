package network

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

// clientRoles are the programs that tell who an app takes its clients for, and how many it can have.
var clientRoles = map[string]func(args []string){
	"mirror":      mirror,
	"ask":         ask,
	"keep-alive":  keepAlive,
	"crowd":       crowd,
	"many-hosts":  manyHosts,
	"seal-proc":   sealProc,
	"identify":    identify,
	"reach":       reach,
	"resolve":     resolve,
	"pound":       pound,
	"no-nftables": withoutNftables,
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func hostOf(address string) string { return netip.MustParseAddrPort(address).Addr().Unmap().String() }

// mirror tells each client its address, over HTTP and UDP. An address with no host is for both families, and
// one with a host for that family alone. "@eth0" after it binds to that device.
// SIGUSR1 repeats the first UDP answer.
func mirror(addresses []string) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGUSR1)
	server := &http.Server{Protocols: &http.Protocols{}, Handler: http.HandlerFunc(reflect)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	first := make(chan func(), 1)
	for _, address := range addresses {
		var config net.ListenConfig
		address, onDevice := strings.CutSuffix(address, "@eth0")
		if onDevice {
			config.Control = func(_, _ string, socket syscall.RawConn) error {
				return socket.Control(func(fd uintptr) { must(0, unix.BindToDevice(int(fd), "eth0")) })
			}
		}
		family := "4"
		if strings.HasPrefix(address, "[") {
			family = "6"
		} else if strings.HasPrefix(address, ":") {
			family = ""
		}
		datagrams := must(config.ListenPacket(context.Background(), "udp"+family, address))
		listener := must(config.Listen(context.Background(), "tcp"+family, address))
		go func() { log.Fatal(server.Serve(listener)) }()
		go reflectDatagrams(datagrams, first)
	}
	for <-signals == syscall.SIGUSR1 {
		(<-first)()
		fmt.Println("repeated")
	}
}

func reflect(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/pod":
		_, _ = fmt.Fprint(w, hostOf(r.RemoteAddr), " ", must(os.Hostname()))
	case "/forwarded":
		_, _ = fmt.Fprintln(w, r.Proto, r.Header["X-Forwarded-For"], r.Header["X-Real-Ip"])
	default:
		_, _ = fmt.Fprint(w, hostOf(r.RemoteAddr))
	}
}

func reflectDatagrams(conn net.PacketConn, first chan<- func()) {
	for buffer := make([]byte, 64); ; {
		_, client, err := conn.ReadFrom(buffer)
		if err != nil {
			log.Fatal(err)
		}
		answer := func() { _, _ = conn.WriteTo([]byte(hostOf(client.String())), client) }
		answer()
		select {
		case first <- answer:
		default:
		}
	}
}

// get makes one request on a connection, and never retries.
func get(conn net.Conn, path string) string {
	_, _ = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: mirror\r\n\r\n", path)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "refused"
	}
	defer func() { _ = response.Body.Close() }()
	return string(must(io.ReadAll(response.Body)))
}

func askUDP(conn net.Conn) string {
	_ = conn.SetDeadline(time.Now().Add(podtest.Timeout / 4))
	must(conn.Write([]byte("who")))
	answer := make([]byte, 64)
	return string(answer[:must(conn.Read(answer))])
}

// ask takes protocols such as "tcp,udp", a host and ports. It prints on one line who each port takes it for, once
// if the protocols agree.
func ask(args []string) {
	var line []string
	for _, port := range args[2:] {
		var seen []string
		for protocol := range strings.SplitSeq(args[0], ",") {
			answer := "refused"
			// A reset can come so soon that the dial reports it.
			conn, err := net.Dial(protocol, net.JoinHostPort(args[1], port))
			if err == nil && protocol == "udp" {
				answer = askUDP(conn)
			} else if err == nil {
				answer = get(conn, "/")
			}
			if len(seen) == 0 || seen[0] != answer {
				seen = append(seen, answer)
			}
		}
		line = append(line, strings.Join(seen, "/"))
	}
	fmt.Println(strings.Join(line, " "))
}

// keepAlive asks once for each line of its input, on one connection.
func keepAlive(args []string) {
	conn := must(net.Dial("tcp", args[0]))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(get(conn, "/pod"))
	}
}

// crowd takes an address, a number of connections to open, and how many of them must be answered while all stay
// open. After a line of input it closes each that has been answered, until all have been.
func crowd(args []string) {
	total, wanted := must(strconv.Atoi(args[1])), must(strconv.Atoi(args[2]))
	answered := make(chan net.Conn, total)
	for i := range total {
		conn := must(net.Dial("tcp", args[0]))
		request := func() {
			if answer := get(conn, "/"); net.ParseIP(answer) == nil {
				log.Fatalf("connection %d: %s", i, answer)
			}
			answered <- conn
		}
		if i < wanted {
			request()
		} else {
			go request()
		}
	}
	fmt.Println("held", wanted)
	_, _ = bufio.NewReader(os.Stdin).ReadString('\n')
	for range total {
		_ = (<-answered).Close()
	}
	fmt.Println("answered", total)
}

// manyHosts asks over UDP from that many addresses of 100.64.0.0/16, and now and then on one lasting socket.
func manyHosts(args []string) {
	server := net.UDPAddrFromAddrPort(netip.MustParseAddrPort(args[0]))
	lasting := must(net.DialUDP("udp", nil, server))
	address := netip.MustParseAddr("100.64.0.0")
	for i := range must(strconv.Atoi(args[1])) {
		address = address.Next()
		conn := must(net.DialUDP("udp", &net.UDPAddr{IP: address.AsSlice()}, server))
		if seen := askUDP(conn); seen != address.String() {
			log.Fatalf("%s was taken for %s", address, seen)
		}
		_ = conn.Close()
		if i%16 == 0 {
			askUDP(lasting)
		}
	}
	fmt.Println(askUDP(lasting))
}

// sealProc makes /proc read-only for a pod's PID 1, whose root has no mount(8).
func sealProc(args []string) {
	runtime.LockOSThread()
	namespace := must(os.Open("/proc/" + args[0] + "/ns/mnt"))
	must(0, unix.Unshare(unix.CLONE_FS))
	must(0, unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS))
	must(0, unix.MountSetattr(unix.AT_FDCWD, "/proc", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}
