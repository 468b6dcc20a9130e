package application

import (
	"slices"

	"golang.org/x/sys/unix"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/compose"
	"podinit/stage0/pods"
)

// ChoosePorts gives a number to each host port that a Compose project leaves open. A service keeps the one that it
// has, so that a second `up` changes nothing.
func ChoosePorts(f *document.Findings, root string, project *compose.Project) {
	var taken []manifest.Published
	for _, port := range project.Ports {
		if !port.IsOpen {
			taken = append(taken, *port.Published())
		}
	}
	for _, port := range project.Ports {
		if !port.IsOpen {
			continue
		}
		number := choosePort(root, port, taken)
		if number == 0 {
			f.Errorf(port.At, "no host port that it may have is free")
		}
		port.Published().HostPort = number
		taken = append(taken, *port.Published())
	}
}

// choosePort returns 0 if none is free.
func choosePort(root string, port compose.Port, taken []manifest.Published) int {
	wanted := *port.Published()
	held := heldPorts(root, port.Workload.Identity())
	var candidates []int
	if w := findWorkload(root, port.Workload.Identity()); w != nil && w.Err() == nil {
		for _, before := range w.Manifest().Ports {
			isAllowed := port.First == 0 || before.HostPort >= port.First && before.HostPort <= port.Last
			if isAllowed && before.Target == wanted.Target && before.Protocol == wanted.Protocol {
				candidates = append(candidates, before.HostPort)
			}
		}
	}
	for number := port.First; number <= port.Last; number++ {
		candidates = append(candidates, number)
	}
	if port.First == 0 {
		// The kernel may offer one that is among the taken.
		candidates = append(candidates, slices.Repeat([]int{0}, len(taken))...)
	}
	for _, wanted.HostPort = range candidates {
		if !overlapsAny(wanted, held) {
			wanted.HostPort = tryPort(root, wanted)
		}
		if wanted.HostPort != 0 && !overlapsAny(wanted, taken) {
			return wanted.HostPort
		}
	}
	return 0
}

// tryPort binds a port for a moment, and returns the number that it got, or 0.
func tryPort(root string, port manifest.Published) int {
	fd, err := pods.BindPort(root, port)
	if err != nil {
		return 0
	}
	defer func() { _ = unix.Close(fd) }()
	switch address, _ := unix.Getsockname(fd); address := address.(type) {
	case *unix.SockaddrInet4:
		return address.Port
	case *unix.SockaddrInet6:
		return address.Port
	default:
		return 0
	}
}
