// Package metadata is appc's metadata service, for one pod.
package metadata

import (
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
	"net/url"
	"slices"
	"strings"

	"podinit/internal/control"
	"podinit/manifest"
)

type service struct {
	pod    *manifest.Pod
	key    []byte
	prefix string
}

// Serve answers on the loopback interface for as long as this process lives,
// and returns the value of AC_METADATA_URL. Pods with one key can check each
// other's signatures.
func Serve(pod *manifest.Pod, key []byte) (address string, err error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", fmt.Errorf("start the metadata service: %w", err)
	}
	token := "/" + rand.Text()
	s := &service{pod, key, token + "/acMetadata/v1/"}
	server := &control.Server{Handle: s.answer, MaxClients: control.MaxInitClients()}
	go server.Serve(listener)
	return "http://" + listener.Addr().String() + token, nil
}

// text has the exact type that appc asks for.
func text(e *control.Exchange, body string) {
	e.Answer(control.StatusOK, "text/plain; charset=us-ascii", []byte(body))
}

func notFound(e *control.Exchange) { e.Error(control.StatusNotFound, "no such entry") }

func (s *service) answer(e *control.Exchange) {
	path := e.Path
	if subtle.ConstantTimeCompare([]byte(path[:min(len(path), len(s.prefix))]), []byte(s.prefix)) != 1 {
		e.Error(control.StatusUnauthorized, "use $AC_METADATA_URL/acMetadata/v1/")
		return
	}
	switch route := e.Method + " " + strings.TrimSuffix(path[len(s.prefix):], "/"); route {
	case "GET pod/annotations":
		e.JSON(annotations(s.pod.Annotations))
	case "GET pod/manifest":
		e.JSON(s.pod.AppcManifest)
	case "GET pod/uuid":
		text(e, s.pod.UID)
	case "POST pod/hmac/sign", "POST pod/hmac/verify":
		s.answerHMAC(e, strings.HasSuffix(route, "sign"))
	default:
		for _, app := range s.pod.Apps {
			if what, found := strings.CutPrefix(route, "GET apps/"+app.Name+"/"); found {
				answerApp(e, app, what)
				return
			}
		}
		notFound(e)
	}
}

func answerApp(e *control.Exchange, app *manifest.App, what string) {
	switch image := app.Resolved; {
	case what == "annotations":
		merged := imageAnnotations(image)
		maps.Copy(merged, app.Annotations)
		e.JSON(annotations(merged))
	case what == "image/id" && image != nil:
		text(e, image.ID)
	case what == "image/manifest" && image != nil && image.AppcManifest != nil:
		e.JSON(image.AppcManifest)
	default:
		notFound(e)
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

func annotations(values map[string]string) []byte {
	list := []annotation{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, annotation{name, values[name]})
	}
	body, _ := json.Marshal(list)
	return body
}

func (s *service) answerHMAC(e *control.Exchange, sign bool) {
	form, err := url.ParseQuery(string(e.Body))
	given, _ := base64.StdEncoding.DecodeString(form.Get("signature"))
	switch content := form.Get("content"); {
	case err != nil || !form.Has("content"):
		e.Error(control.StatusBadRequest, "send a form with the field content")
	case sign:
		text(e, base64.StdEncoding.EncodeToString(s.signature(s.pod.UID, content)))
	case hmac.Equal(given, s.signature(form.Get("uuid"), content)):
		text(e, "")
	default:
		e.Text(control.StatusForbidden, "")
	}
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
