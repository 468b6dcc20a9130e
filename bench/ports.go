package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	bulkBytes        = 256 << 20
	chunkBytes       = 1 << 20
	shortConnections = 200
	// Each entrant publishes a port of its own on a host, a network namespace, with this address.
	portsHost                           = "192.0.2.2"
	podinitPort, pastaPort, portmapPort = "8001", "8002", "8003"
)

// portContests send to the same server, a goroutine that listens in each entrant's pod.
func portContests(l *lab) []contest {
	prepareHost := sync.OnceFunc(func() { preparePortsHost(); publishByPasta(); publishByPortmap() })
	entrants := func(from, address string, connections, bytes int) []entrant {
		prepare := sync.OnceFunc(func() { prepareHost(); l.publishByPodinit() })
		to := func(port string) func() time.Duration {
			return func() time.Duration {
				prepare()
				took, err := send(from, address+":"+port, connections, bytes)
				// Older versions of pasta now and then stall at the end of a stream, or drop a connection.
				for failures := 0; port == pastaPort && err != nil && failures < 5; failures++ {
					l.remarkf("pasta lost a connection to %s; that sample was taken again", address)
					took, err = send(from, address+":"+port, connections, bytes)
				}
				must(err)
				return took
			}
		}
		return []entrant{
			{"podinit", to(podinitPort), 0},
			{"pasta", to(pastaPort), 0},
			{"CNI portmap", to(portmapPort), 0},
		}
	}
	return []contest{
		{"port: 256 MiB from afar", entrants("ports-client", portsHost, 1, bulkBytes), 4},
		{"port: 256 MiB from the host", entrants("ports-host", "127.0.0.1", 1, bulkBytes), 4},
		{"port: 200 connections from afar", entrants("ports-client", portsHost, shortConnections, 100), 4},
	}
}

func namespacePath(name string) string { return "/run/netns/" + name }

func onPortsHost(args ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--net=" + namespacePath("ports-host")}, args...)...)
}

func preparePortsHost() {
	run(exec.Command("sh", "-ec", `
		for name in host client pasta portmap; do ip netns add ports-$name; ip -n ports-$name link set lo up; done
		ip -n ports-host link add uplink up type veth peer name downlink netns ports-client
		ip -n ports-host addr add `+portsHost+`/24 dev uplink
		ip -n ports-client addr add 192.0.2.1/24 dev downlink
		ip -n ports-client link set downlink up
		ip -n ports-host route add default via 192.0.2.1`))
}

func (l *lab) publishByPodinit() {
	l.detached = append(l.detached, "ports")
	manifest := l.manifest(`"apps": ` + list(holders(1)))
	launch := l.command("run", "-d", "--rm", "--net", "private", "--name", "ports", "-p", podinitPort+":80", manifest)
	run(onPortsHost(launch.Args...))
	l.await("start", 1)
	serveSink("/proc/" + initOfPod("ports") + "/ns/net")
}

// initOfPod returns the pid of a pod's PID 1.
func initOfPod(pod string) string {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range commands {
		if command, _ := os.ReadFile(name); string(command) == "podinit\x00pod\x00"+pod+"\x00" {
			return filepath.Base(filepath.Dir(name))
		}
	}
	log.Fatalf("pod %s has no PID 1", pod)
	return ""
}

// publishByPasta leaves a daemon, which ends with the sandbox.
func publishByPasta() {
	cmd := onPortsHost("pasta", "--quiet", "--runas", "0:0", "--config-net", "--netns", namespacePath("ports-pasta"),
		"--tcp-ports", pastaPort+":80", "--udp-ports", "none", "--tcp-ns", "none", "--udp-ns", "none")
	must(cmd.Run())
	serveSink(namespacePath("ports-pasta"))
}

func publishByPortmap() {
	add := func(plugin, fields string) []byte {
		cmd := onPortsHost("/usr/lib/cni/" + plugin)
		cmd.Env = append(
			os.Environ(),
			"CNI_COMMAND=ADD",
			"CNI_PATH=/usr/lib/cni",
			"CNI_CONTAINERID=ports",
			"CNI_IFNAME=eth0",
			"CNI_NETNS="+namespacePath("ports-portmap"),
		)
		cmd.Stdin = strings.NewReader(
			fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "ports", "type": %q, %s}`, plugin, fields),
		)
		result, err := cmd.Output()
		if err != nil {
			log.Fatalf("%s: %v\n%s", cmd, err, result)
		}
		return result
	}
	bridge := add("bridge", `"isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.77.0.0/24"}`)
	add(
		"portmap",
		fmt.Sprintf(
			`"prevResult": %s, `+
				`"runtimeConfig": {"portMappings": [{"hostPort": %s, "containerPort": 80, "protocol": "tcp"}]}`,
			bridge,
			portmapPort,
		),
	)
	serveSink(namespacePath("ports-portmap"))
}

// inNetwork does work on a thread that then ends.
func inNetwork(path string, work func()) {
	var done sync.WaitGroup
	done.Go(func() {
		runtime.LockOSThread()
		namespace, err := os.Open(path)
		must(err)
		must(unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET), namespace.Close())
		work()
	})
	done.Wait()
}

func serveSink(namespace string) {
	inNetwork(namespace, func() {
		listener, err := net.Listen("tcp4", ":80")
		must(err)
		go func() {
			for {
				client, err := listener.Accept()
				must(err)
				go sink(client)
			}
		}()
	})
}

// sink reads a count and that many bytes, and answers with one.
func sink(client net.Conn) {
	defer func() { _ = client.Close() }()
	var left int64
	err := binary.Read(client, binary.BigEndian, &left)
	for buffer := make([]byte, min(left, chunkBytes)); left > 0 && err == nil; {
		var n int
		n, err = client.Read(buffer)
		left -= int64(n)
	}
	if err == nil {
		_, _ = client.Write([]byte{0})
	}
}

// send times connections, one after another, until each has been answered.
func send(from, address string, connections, bytes int) (took time.Duration, err error) {
	chunk := make([]byte, min(bytes, chunkBytes))
	inNetwork(namespacePath(from), func() {
		began := now()
		for i := 0; i < connections && err == nil; i++ {
			err = sendOne(address, chunk, bytes)
		}
		took = now() - began
	})
	return took, err
}

func sendOne(address string, chunk []byte, bytes int) error {
	server, err := net.Dial("tcp4", address)
	if err != nil {
		return err
	}
	defer func() { _ = server.Close() }()
	err = errors.Join(
		server.SetDeadline(time.Now().Add(10*time.Second)),
		binary.Write(server, binary.BigEndian, int64(bytes)),
	)
	for sent := 0; sent < bytes && err == nil; sent += len(chunk) {
		_, err = server.Write(chunk)
	}
	if err == nil {
		_, err = io.ReadFull(server, chunk[:1])
	}
	return err
}
