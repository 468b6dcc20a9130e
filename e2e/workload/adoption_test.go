package workload

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"podinit/internal/imagetest"
)

func TestATakenPortDoesNotLockAWorkload(t *testing.T) {
	s := newSubject(t, "")
	taken, free := s.freeAddress(), s.freeAddress()
	s.apply(0, server("replicas: 1", "one"), "--wait", "-p", taken+":8080", "-p", free+":8080")
	takePort := func() net.Listener {
		s.KillNamespaces()
		var listener net.Listener
		s.Await("the port to be free", func() bool {
			listener, _ = net.Listen("tcp", taken)
			return listener != nil
		})
		t.Cleanup(func() { _ = listener.Close() })
		return listener
	}

	listener := takePort()
	s.Contains(s.Do(125, "resume"), "cannot open "+taken)
	status := s.Do(0, "status", s.Name)
	s.Contains(status, "cannot open its ports", "is in use by another program")
	if strings.Contains(status, "rm --force") {
		s.Fatalf("the status advises removal: %s", status)
	}
	s.Equal(s.fetch(free), "one")
	s.Do(0, "scale", s.Name, "2")
	s.Do(1, "rollout", "status", s.Name)
	s.Contains(s.Do(125, "run", "-d", "pod.yaml", "--name", "other", "-p", taken+":80"), "is in use by another program")
	s.Must(listener.Close())
	s.Await("the port to be taken back", func() bool {
		return strings.Contains(s.Do(0, "status", s.Name), "is available")
	})
	s.Equal(s.fetch(taken), "one")

	takePort()
	s.Contains(s.apply(0, server("replicas: 2", "one"), "--wait", "-p", free+":8080"), "is available")
}

func TestAPortMovesToAnotherAddress(t *testing.T) {
	s := newSubject(t, "")
	address := s.freeAddress()
	_, port, _ := net.SplitHostPort(address)
	s.apply(0, server("replicas: 1", "one"), "--wait", "-p", address+":8080")

	// The workload has the same port at another address, and is not what is in the way.
	listener, err := net.Listen("tcp", "127.0.0.2:"+port)
	s.Must(err)
	s.Contains(s.Do(125, "run", "-d", "pod.yaml", "--name", "other", "-p", "127.0.0.2:"+port+":80"), "another program")
	s.Contains(s.apply(125, server("replicas: 1", "one"), "-p", port+":8080"), "another program")
	s.Equal(s.fetch(address), "one")
	s.Must(listener.Close())

	s.apply(0, server("replicas: 1", "one"), "-p", port+":8080")
	s.Equal(s.fetch("127.0.0.2:"+port), "one")
}

// writeImage makes an OCI layout of that name, which holds the image localhost/NAME:1.
func writeImage(s subject, name string) {
	imagetest.Tags{"localhost/" + name + ":1": imagetest.Of(imagetest.Tar("file=" + name))}.Layout().Write(s.Path(name))
}

func TestAWorkloadWithNoControllerHoldsItsImages(t *testing.T) {
	s := newSubject(t, "")
	writeImage(s, "one")
	s.Do(0, "image", "import", "oci:one")
	s.apply(0, strings.Replace(idlers("replicas: 0", ""), "rootfs: fs", "image: localhost/one:1", 1))
	s.KillNamespaces()
	s.Equal(s.Do(0, "image", "prune", "--all"), "")
	s.Contains(s.Do(125, "image", "rm", "localhost/one:1"), "is in use by workload "+s.Name)
	s.Contains(s.Do(0, "image", "ls", "-o", "json"), `"inUse": true`)
	s.Do(0, "stop", s.Name)
	s.Equal(s.Do(0, "image", "prune", "--all"), "")
	s.Do(0, "rm", s.Name)
	s.Contains(s.Do(0, "image", "prune", "--all"), "removed")
}

// Another release computes another hash for the same template, and may have stored less of an image.
func TestAStoredHashDoesNotMakeAnUnchangedApplyARollout(t *testing.T) {
	t.Parallel()
	for kind, manifest := range map[string]string{
		"Deployment": idlers("replicas: 0", "one"),
		"Job":        job("suspend: true", template("true", never, "")),
	} {
		t.Run(kind, func(t *testing.T) {
			s := newSubject(t, "")
			s.apply(0, manifest)
			hash := strings.Fields(strings.Split(s.Do(0, "rollout", "history", s.Name), "\n")[1])[1]
			s.KillNamespaces()
			const other = "0123456789"
			dir := "state/workloads/" + s.Name
			s.Write(dir+"/templates/"+other, s.Read(dir+"/templates/"+hash))
			for _, file := range []string{"/desired.json", "/progress.json"} {
				s.Write(dir+file, strings.ReplaceAll(s.Read(dir+file), hash, other))
			}
			s.Equal(s.apply(0, manifest), fmt.Sprintf("%s/%s unchanged\n", strings.ToLower(kind), s.Name))
		})
	}
}
