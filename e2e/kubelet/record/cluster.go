package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"podinit/e2e/kubelet"
)

const (
	nodeName = "testnode"
	// timeout leaves room for an emulated or a busy machine.
	timeout = 10 * time.Minute
)

var errExists = errors.New("already exists")

// A cluster is a client of the API server.
type cluster struct {
	client *http.Client
	url    string
	token  string
}

// connect returns once the node is ready.
func connect(server, certificateFile, tokenFile string) (cluster, error) {
	certificate, err := os.ReadFile(certificateFile)
	if err != nil {
		return cluster{}, err
	}
	token, err := os.ReadFile(tokenFile)
	if err != nil {
		return cluster{}, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	c := cluster{
		client: &http.Client{Transport: transport, Timeout: timeout},
		url:    server + "/api/v1",
		token:  strings.TrimSpace(string(token)),
	}
	return c, poll("the node to be ready", func() (bool, error) {
		node, err := c.call(http.MethodGet, "/nodes/"+nodeName, "")
		return err == nil && strings.Contains(string(node), "KubeletReady"), nil
	})
}

func poll(what string, done func() (bool, error)) error {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(500 * time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return fmt.Errorf("waited %v for %s", timeout, what)
}

func (c cluster) call(method, path, body string) ([]byte, error) {
	request, err := http.NewRequest(method, c.url+path+"?fieldValidation=Strict", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusConflict:
		return nil, fmt.Errorf("%s %s: %w", method, path, errExists)
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return answer, err
}

// create makes each object of a manifest, and returns the path of its pod.
func (c cluster) create(manifest string) (podPath string, err error) {
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var object struct {
			Kind     string
			Metadata struct{ Name, Namespace string }
		}
		object.Metadata.Namespace = "default"
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			return "", err
		}
		namespace := object.Metadata.Namespace
		_, err := c.call(http.MethodPost, "/namespaces", "metadata: {name: "+namespace+"}")
		if err != nil && !errors.Is(err, errExists) {
			return "", err
		}
		collection := "/namespaces/" + namespace + "/" + strings.ToLower(object.Kind) + "s"
		if _, err := c.call(http.MethodPost, collection, document); err != nil {
			return "", err
		}
		if object.Kind == "Pod" {
			podPath = collection + "/" + object.Metadata.Name
		}
	}
	return podPath, nil
}

// start gives a pod to the node, with a finalizer that keeps its status once it is deleted.
func (c cluster) start(name, manifest string) (podPath string, err error) {
	if podPath, err = c.create(manifest); err != nil {
		return "", err
	}
	const finalizer = `{"metadata": {"finalizers": ["podinit.test/record"]}}`
	if _, err := c.call(http.MethodPatch, podPath, finalizer); err != nil {
		return "", err
	}
	binding := fmt.Sprintf("{metadata: {name: %s}, target: {name: %s}}", name, nodeName)
	_, err = c.call(http.MethodPost, podPath+"/binding", binding)
	return podPath, err
}

func (c cluster) stop(podPath string) error {
	_, err := c.call(http.MethodDelete, podPath, "")
	return err
}

func (c cluster) status(podPath string) (pod kubelet.Pod, err error) {
	answer, err := c.call(http.MethodGet, podPath, "")
	if err == nil {
		err = json.Unmarshal(answer, &pod)
	}
	return pod, err
}
