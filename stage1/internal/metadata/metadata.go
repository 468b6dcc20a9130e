// Package metadata is appc's metadata service, for one pod.
package metadata

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"podinit/manifest"
)

// These bound what clients can make PID 1 hold.
const (
	maxClients      = 16
	maxRequestBytes = 1 << 20
	clientPatience  = 5 * time.Second
)

type service struct {
	pod    *manifest.Pod
	key    []byte
	prefix string
}

// Serve answers on the loopback interface for as long as this process lives,
// and returns the value of AC_METADATA_URL. Pods with one key can check each
// other's signatures.
func Serve(pod *manifest.Pod, key []byte) (url string, err error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", fmt.Errorf("start the metadata service: %w", err)
	}
	token := "/" + rand.Text()
	s := &service{pod, key, token + "/acMetadata/v1/"}
	// net/http's server would add to every pod's start-up, for a few routes.
	for range maxClients {
		go s.accept(listener)
	}
	return "http://" + listener.Addr().String() + token, nil
}

func (s *service) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			// Descriptors have run out. Trying again at once would spin.
			time.Sleep(time.Second)
			continue
		}
		_ = client.SetDeadline(time.Now().Add(clientPatience))
		if request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(client, maxRequestBytes))); err == nil {
			if strings.EqualFold(request.Header.Get("Expect"), "100-continue") {
				_, _ = io.WriteString(client, "HTTP/1.1 100 Continue\r\n\r\n")
			}
			_ = s.answer(request).Write(client)
		}
		_ = client.Close()
	}
}

func respond(status int, contentType string, body []byte) *http.Response {
	return &http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true, Header: http.Header{"Content-Type": {contentType}},
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
}

func text(status int, body string) *http.Response {
	return respond(status, "text/plain; charset=us-ascii", []byte(body))
}

func document(body []byte) *http.Response { return respond(http.StatusOK, "application/json", body) }

func (s *service) answer(request *http.Request) *http.Response {
	path := request.URL.Path
	if subtle.ConstantTimeCompare([]byte(path[:min(len(path), len(s.prefix))]), []byte(s.prefix)) != 1 {
		return text(http.StatusUnauthorized, "use $AC_METADATA_URL/acMetadata/v1/\n")
	}
	route := request.Method + " " + strings.TrimSuffix(path[len(s.prefix):], "/")
	switch route {
	case "GET pod/annotations":
		return annotations(s.pod.Annotations)
	case "GET pod/manifest":
		return document(s.pod.AppcManifest)
	case "GET pod/uuid":
		return text(http.StatusOK, s.pod.UID)
	case "POST pod/hmac/sign", "POST pod/hmac/verify":
		return s.answerHMAC(request, strings.HasSuffix(route, "sign"))
	}
	for _, app := range s.pod.Apps {
		if what, found := strings.CutPrefix(route, "GET apps/"+app.Name+"/"); found {
			return answerApp(app, what)
		}
	}
	return notFound()
}

func notFound() *http.Response { return text(http.StatusNotFound, "no such entry\n") }

func answerApp(app *manifest.App, what string) *http.Response {
	switch image := app.Resolved; {
	case what == "annotations":
		merged := imageAnnotations(image)
		maps.Copy(merged, app.Annotations)
		return annotations(merged)
	case what == "image/id" && image != nil:
		return text(http.StatusOK, image.ID)
	case what == "image/manifest" && image != nil && image.AppcManifest != nil:
		return document(image.AppcManifest)
	default:
		return notFound()
	}
}

type annotation struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func imageAnnotations(image *manifest.Image) map[string]string {
	var written struct{ Annotations []annotation }
	if image != nil {
		// An image that is not an ACI has none.
		_ = json.Unmarshal(image.AppcManifest, &written)
	}
	values := map[string]string{}
	for _, a := range written.Annotations {
		values[a.Name] = a.Value
	}
	return values
}

func annotations(values map[string]string) *http.Response {
	list := []annotation{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, annotation{name, values[name]})
	}
	body, _ := json.Marshal(list)
	return document(body)
}

func (s *service) answerHMAC(request *http.Request, sign bool) *http.Response {
	if err := request.ParseForm(); err != nil || !request.Form.Has("content") {
		return text(http.StatusBadRequest, "send a form of at most 1 MiB with the field content\n")
	}
	content := request.Form.Get("content")
	if sign {
		return text(http.StatusOK, base64.StdEncoding.EncodeToString(s.signature(s.pod.UID, content)))
	}
	given, err := base64.StdEncoding.DecodeString(request.Form.Get("signature"))
	if err != nil || !hmac.Equal(given, s.signature(request.Form.Get("uuid"), content)) {
		return text(http.StatusForbidden, "")
	}
	return text(http.StatusOK, "")
}

// signature is made with a key that is the pod's alone.
func (s *service) signature(uuid, content string) []byte {
	key := s.key
	for _, message := range []string{uuid, content} {
		mac := hmac.New(sha512.New, key)
		_, _ = io.WriteString(mac, message)
		key = mac.Sum(nil)
	}
	return key
}
