package workload

import (
	"net"
	"os"
	"testing"
	"time"

	"podinit/internal/podtest"
)

func TestAnAttachedDeploymentTellsSystemdOnceItIsAvailable(t *testing.T) {
	s := newSubject(t, deployment("replicas: 2", template(idler, "", readyByFile)))
	address := "@" + s.Name
	manager, err := net.ListenPacket("unixgram", address)
	s.Must(err)
	defer func() { _ = manager.Close() }()
	s.Cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+address)
	s.Start()
	message := make([]byte, 64)
	s.Must(manager.SetDeadline(time.Now().Add(podtest.Timeout)))
	n, _, err := manager.ReadFrom(message)
	s.Must(err)
	s.Equal(string(message[:n]), "READY=1")
	if ready := s.deployment().AvailableReplicas; ready != 2 {
		s.Fatalf("%d replicas were available", ready)
	}
	s.Stop(0)
}
