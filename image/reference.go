package image

import (
	"net/url"
	"strconv"
	"strings"
)

const (
	// DockerHub is the registry of a name that gives none.
	DockerHub = "docker.io"
	// DockerHubServer is the host that serves it.
	DockerHubServer = "registry-1.docker.io"
)

// FullName completes a name as Docker does: redis is docker.io/library/redis:latest.
// It checks nothing, since the result only finds a stored image. A name that is to be
// stored goes through a parser whose regular expressions would slow every boot of the core.
func FullName(name string) string {
	repository, digest, pinned := strings.Cut(name, "@")
	version := ":latest"
	if colon := strings.LastIndexByte(repository, ':'); colon > strings.LastIndexByte(repository, '/') {
		repository, version = repository[:colon], repository[colon:]
	}
	if pinned {
		version = "@" + digest
	}
	host := DockerHub
	first, rest, nested := strings.Cut(repository, "/")
	if nested && (strings.ContainsAny(first, ".:") || first == "localhost") {
		host, repository = CanonicalHost(first), rest
	}
	if host == DockerHub && !strings.Contains(repository, "/") {
		repository = "library/" + repository
	}
	return host + "/" + repository + version
}

// RegistryName checks HOST or HOST:PORT, and returns its usual spelling.
func RegistryName(host string) (name string, valid bool) {
	address, err := url.Parse("//" + host)
	valid = err == nil && address.Host == host && address.Hostname() != "" && !strings.ContainsAny(host, "*,")
	if valid && !strings.HasSuffix(host, "]") && strings.Contains(host, ":") {
		_, err = strconv.ParseUint(address.Port(), 10, 16)
		valid = err == nil
	}
	return CanonicalHost(host), valid
}

// CanonicalHost gives one spelling for each registry.
func CanonicalHost(host string) string {
	host = strings.ToLower(host)
	if host == "index.docker.io" || host == DockerHubServer {
		return DockerHub
	}
	return host
}
