package registry

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	godigest "github.com/opencontainers/go-digest"

	"podinit/image"
	"podinit/internal/imagetest"
)

type fixture struct {
	t        *testing.T
	image    *imagetest.Image
	layer    string
	tags     imagetest.Tags
	warnings []string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		t: t,
		image: imagetest.Spec{
			Layers:   [][]byte{imagetest.Tar("f=x")},
			Compress: func(b []byte) []byte { return b },
		}.Build(),
	}
	f.layer, f.tags = f.image.Layers[0], imagetest.Tags{"latest": f.image}
	imagetest.NewHome(t)
	return f
}

func (f *fixture) logins(config string) {
	f.t.Setenv("DOCKER_CONFIG", imagetest.Files{"config.json": []byte(config)}.Write(f.t.TempDir()))
}

func (f *fixture) open(host string, settings image.Registry) *Repository {
	r := Open(
		Reference{Host: host, Repository: "app", Tag: "latest"},
		map[string]image.Registry{host: settings},
		func(err error) { f.warnings = append(f.warnings, err.Error()) },
	)
	r.firstDelay = time.Millisecond
	f.t.Cleanup(r.Close)
	return r
}

// fetch gets the manifest and the layer, and checks the outcome: "" for success.
func (f *fixture) fetch(r *Repository, wantFault string) {
	f.t.Helper()
	file, err := os.Create(f.t.TempDir() + "/layer")
	if err != nil {
		f.t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if _, _, err = r.Root(f.t.Context(), nil); err == nil {
		err = r.Blob(
			f.t.Context(),
			godigest.Digest(f.layer),
			int64(len(f.image.Blobs[imagetest.BlobName(f.layer)])),
			file,
			func(int64) {},
		)
	}
	content, _ := os.ReadFile(file.Name())
	switch {
	case wantFault == "" && (err != nil || imagetest.Digest(content) != f.layer):
		f.t.Fatalf("got %d bytes and %v", len(content), err)
	case wantFault != "" && (err == nil || !strings.Contains(err.Error(), wantFault)):
		f.t.Fatalf("got %v, want %q", err, wantFault)
	}
}

func times(count int32, fault imagetest.Fault) imagetest.Fault {
	var seen atomic.Int32
	return func(w http.ResponseWriter, r *http.Request, content []byte) bool {
		return seen.Add(1) <= count && fault(w, r, content)
	}
}

func status(code int) imagetest.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
		w.WriteHeader(code)
		return true
	}
}

func hangUp(http.ResponseWriter, *http.Request, []byte) bool { panic(http.ErrAbortHandler) }

// sip honours a range, and is cut off after 200 bytes.
func sip(w http.ResponseWriter, r *http.Request, content []byte) bool {
	var from int
	if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from); err == nil {
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, len(content)-1, len(content)))
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(content)-from))
	if from > 0 {
		w.WriteHeader(http.StatusPartialContent)
	}
	_, _ = w.Write(content[from:min(from+200, len(content))])
	return true
}

func TestRetries(t *testing.T) {
	cutOnce := func(then imagetest.Fault) imagetest.Fault {
		first := times(1, sip)
		return imagetest.At("/blobs/", func(w http.ResponseWriter, r *http.Request, content []byte) bool {
			return first(w, r, content) || then(w, r, content)
		})
	}
	for name, c := range map[string]struct {
		fault     imagetest.Fault
		warnings  int
		wantFault string
	}{
		"busy at first":     {imagetest.At("/manifests/", times(3, status(http.StatusServiceUnavailable))), 3, ""},
		"rate limited":      {imagetest.At("/blobs/", times(2, status(http.StatusTooManyRequests))), 2, ""},
		"always hung up on": {hangUp, attempts - 1, "EOF"},
		"always busy":       {imagetest.At("/manifests/", status(http.StatusBadGateway)), attempts - 1, "502 bad gateway"},
		"forbidden":         {imagetest.At("/manifests/", status(http.StatusForbidden)), 0, "log in with"},
		"a cut manifest":    {imagetest.At("/manifests/", times(1, sip)), 1, ""},
		"resumed ten times": {imagetest.At("/blobs/", sip), 10, ""},
		"ranges ignored": {cutOnce(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
			r.Header.Del("Range")
			return false
		}), 1, ""},
		// containerd's resolver goes by Content-Range, whatever the status.
		"a range with the status 200": {cutOnce(func(w http.ResponseWriter, _ *http.Request, content []byte) bool {
			w.Header().Set("Content-Range", fmt.Sprintf("bytes 200-%d/%d", len(content)-1, len(content)))
			_, _ = w.Write(content[200:])
			return true
		}), 1, ""},
		"ranges refused": {cutOnce(times(1, status(http.StatusRequestedRangeNotSatisfiable))), 2, ""},
		// go-containerregistry's remote retries nginx's 499 and Cloudflare's 522.
		"given up by nginx":       {imagetest.At("/blobs/", times(1, status(499))), 1, ""},
		"timed out in Cloudflare": {imagetest.At("/blobs/", times(1, status(522))), 1, ""},
		"busy with a long page": {imagetest.At("/blobs/", times(1, func(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
			http.Error(w, strings.Repeat("<p>", 1<<16), http.StatusServiceUnavailable)
			return true
		})), 1, ""},
		"the wrong range": {cutOnce(times(1, func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
			r.Header.Set("Range", "bytes=7-")
			return false
		})), 2, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			server := imagetest.Serve(t, f.tags)
			server.Inject(c.fault)
			f.fetch(f.open(server.Host, image.Registry{PlainHTTP: true}), c.wantFault)
			if len(f.warnings) != c.warnings {
				t.Errorf("want %d retries, got %q", c.warnings, f.warnings)
			}
		})
	}
}

func TestASilentServerIsLeft(t *testing.T) {
	f := newFixture(t)
	server := imagetest.Serve(t, f.tags)
	server.Inject(imagetest.At("/blobs/", times(1, imagetest.Hang(nil))))
	r := f.open(server.Host, image.Registry{PlainHTTP: true})
	r.timeout = 500 * time.Millisecond
	f.fetch(r, "")
	if !strings.Contains(strings.Join(f.warnings, "\n"), "stopped sending") {
		t.Errorf("warnings: %q", f.warnings)
	}
}

func TestMirrors(t *testing.T) {
	f := newFixture(t)
	lacking, lying, origin := imagetest.Serve(t, nil), imagetest.Serve(t, f.tags), imagetest.Serve(t, f.tags)
	settings := image.Registry{
		PlainHTTP: true,
		Mirrors:   []*url.URL{{Scheme: "http", Host: lacking.Host}, {Scheme: "http", Host: lying.Host, Path: "/cache"}},
	}
	f.logins(`{"auths":{"` + origin.Host + `":{"username":"ann","password":"secret"}}}`)
	lying.Inject(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		if r.Header.Get("Authorization") != "" {
			t.Error("a mirror was sent the registry's login")
		}
		return false
	})
	f.fetch(f.open(origin.Host, settings), "")
	if origin.Count("") != 0 || lacking.Count("/blobs/") != 0 || lying.Count("/v2/cache/app/") != 2 {
		t.Errorf("requests: %d, %d and %d", lacking.Count(""), lying.Count(""), origin.Count(""))
	}
	lying.Inject(imagetest.At("/blobs/", imagetest.Corrupt))
	f.fetch(f.open(origin.Host, settings), "")
	settings.MirrorsOnly = true
	f.fetch(f.open(origin.Host, settings), "mirror "+lying.Host+": wrong digest")
}

func caFile(t *testing.T, server *imagetest.Server) string {
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return imagetest.Files{"ca": text}.Write(t.TempDir()) + "/ca"
}

func redirectTo(server *imagetest.Server) imagetest.Fault {
	return imagetest.At("/blobs/", func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		http.Redirect(w, r, server.URL+r.URL.Path, http.StatusTemporaryRedirect)
		return true
	})
}

func TestPlainHTTPAndTrustAreTheOperators(t *testing.T) {
	f := newFixture(t)
	plain, secure := imagetest.Serve(t, f.tags), imagetest.ServeTLS(t, f.tags)
	trust := image.Registry{CAFile: caFile(t, secure)}
	f.fetch(f.open(plain.Host, image.Registry{}), "set plainHTTP")
	f.fetch(f.open(secure.Host, image.Registry{}), "set caFile")
	f.fetch(f.open(secure.Host, image.Registry{CAFile: os.DevNull}), "holds no PEM certificate")
	f.fetch(f.open(secure.Host, trust), "")
	secure.Inject(redirectTo(plain))
	f.fetch(f.open(secure.Host, trust), "plain HTTP is not allowed")
	if plain.Count("") != 0 {
		t.Error("plain HTTP was spoken")
	}
}

func TestTokensExpireAndStayWithTheRegistry(t *testing.T) {
	f := newFixture(t)
	server, storage := imagetest.Serve(t, f.tags), imagetest.Serve(t, f.tags)
	storage.Inject(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		if r.Header.Get("Authorization") != "" {
			t.Error("a token followed a redirect")
		}
		return false
	})
	// Each token works once.
	var used atomic.Int32
	server.Inject(func(w http.ResponseWriter, r *http.Request, content []byte) bool {
		switch user, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && user+password+r.FormValue("scope") == "annsecretrepository:app:pull":
			_, _ = fmt.Fprintf(w, `{"token":"t%d"}`, used.Load())
		case r.Header.Get("Authorization") == fmt.Sprint("Bearer t", used.Load()):
			used.Add(1)
			return redirectTo(storage)(w, r, content)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+server.URL+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return true
	})
	f.fetch(f.open(server.Host, image.Registry{PlainHTTP: true}), "log in with")
	f.logins(`{"auths":{"` + server.Host + `":{"username":"ann","password":"secret"}}}`)
	f.fetch(f.open(server.Host, image.Registry{PlainHTTP: true}), "")
	if storage.Count("/blobs/") != 1 {
		t.Error("the redirect was not followed")
	}
}

func TestAServersWordsAreEscaped(t *testing.T) {
	f := newFixture(t)
	server := imagetest.Serve(t, f.tags)
	server.Inject(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		if r.URL.Path != "/token" {
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+server.URL+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = fmt.Fprint(w, "{\"say\":\r\"\u009b2J\"}")
		return true
	})
	f.fetch(f.open(server.Host, image.Registry{PlainHTTP: true}), `\r\"\u009b2J`)
}
