package compose

import (
	"cmp"
	"math"
	"path/filepath"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest/internal/format"
)

func (s *service) readSecurity() {
	security := s.app.Child("securityContext", document.Map, s.at)
	if at := s.at.Field("user"); at.Text() != "" {
		user, group, _ := strings.Cut(at.Text(), ":")
		// An unset ${UID} leaves the user empty, which is root to Docker.
		setText(security, "user", at, cmp.Or(user, "0"))
		if group != "" {
			setText(security, "group", at, group)
		}
	}
	for _, group := range s.at.Field("group_add").Items() {
		s.template.Container.Groups = append(s.template.Container.Groups, group.Text())
	}
	for _, change := range []string{"add", "drop"} {
		if at := s.at.Field("cap_" + change); at.Written() {
			security.Child("capabilities", document.Map, at).Carry(change, at)
		}
	}
	security.Carry("privileged", s.at.Field("privileged"))
	security.Carry("readOnlyRootFilesystem", s.at.Field("read_only"))
	for _, option := range s.at.Field("security_opt").Items() {
		s.readSecurityOption(security, option)
	}
	for _, at := range s.at.Field("devices").Items() {
		device := at.Made(document.Map, "")
		device.Carry("hostPath", at.Field("source"))
		device.Carry("path", at.Field("target"))
		device.Carry("permissions", at.Field("permissions"))
		s.app.Child("devices", document.List, s.at.Field("devices")).Push(device)
	}
	if at := s.at.Field("sysctls"); at.Written() {
		format.ReadSysctls(s.Decoder, s.pod.Child("securityContext", document.Map, at), at)
	}
	switch at := s.at.Field("ipc"); at.Text() {
	case "", "private", "shareable":
	case "host":
		s.pod.Set("hostIPC", at.Made(document.Bool, "true"))
	default:
		s.Refuse(at, "a container has its own IPC namespace, or the host's", false)
	}
}

func (s *service) readSecurityOption(security *document.Node, at document.Place) {
	name, value := at.Text(), "true"
	if i := strings.IndexAny(name, "=:"); i >= 0 {
		name, value = name[:i], name[i+1:]
	}
	switch {
	case name == "no-new-privileges":
		forbids, err := strconv.ParseBool(value)
		if err != nil {
			s.Errorf(at, "no-new-privileges is true or false")
		} else if forbids {
			security.Set("allowPrivilegeEscalation", at.Made(document.Bool, "false"))
		}
	case name == "seccomp" && value == "unconfined":
		security.Child("seccompProfile", document.Map, at).With("type", document.String, "Unconfined")
	case name == "seccomp" && value == "builtin":
	case name == "seccomp":
		if !filepath.IsAbs(value) {
			value = filepath.Join(s.dir, value)
		}
		security.Child("seccompProfile", document.Map, at).
			With("type", document.String, "Localhost").
			With("localhostProfile", document.String, value)
	case name == "systempaths" && value == "unconfined":
		security.Child("maskedPaths", document.List, at)
		security.Child("readonlyPaths", document.List, at)
	case name == "apparmor" && value == "unconfined", name == "label" && value == "disable":
	case name == "apparmor" || name == "label":
		s.Refuse(at, format.NoLSM, true)
	default:
		s.Refuse(at, "podinit knows no such option", true)
	}
}

// readResources reads the limits, each of which Compose can spell in two ways.
func (s *service) readResources() {
	resources := s.at.Field("deploy").Field("resources")
	set := func(kind, name string, places ...document.Place) {
		for _, at := range places {
			// Docker takes -1 for no limit.
			if amount, _ := strconv.ParseFloat(at.Text(), 64); amount > 0 {
				list := s.app.Child("resources", document.Map, at).Child(kind, document.Map, at)
				setText(list, name, at, quantity(name, amount))
			}
		}
	}
	limits, reservations := resources.Field("limits"), resources.Field("reservations")
	quota, shares := s.at.Field("cpu_quota"), s.at.Field("cpu_shares")
	cores := float64(integer(quota)) / float64(cmp.Or(integer(s.at.Field("cpu_period")), 100_000))
	quota.Node = quota.Made(document.Number, strconv.FormatFloat(cores, 'f', -1, 64))
	for _, at := range []document.Place{s.at.Field("cpus"), limits.Field("cpus")} {
		if limit, _ := strconv.ParseFloat(at.Text(), 64); limit > 0 {
			cores = limit
		}
	}
	// The weight is a request, which may not pass the limit.
	weight := float64(integer(shares)) / 1024
	if cores > 0 {
		weight = min(weight, cores)
	}
	shares.Node = shares.Made(document.Number, strconv.FormatFloat(weight, 'f', -1, 64))
	set("limits", "cpu", quota, s.at.Field("cpus"), limits.Field("cpus"))
	set("limits", "memory", s.at.Field("mem_limit"), limits.Field("memory"))
	set("limits", "pids", s.at.Field("pids_limit"), limits.Field("pids"))
	set("requests", "cpu", reservations.Field("cpus"), shares)
	set("requests", "memory", s.at.Field("mem_reservation"), reservations.Field("memory"))
	s.app.Carry("oomScoreAdj", s.at.Field("oom_score_adj"))

	for _, e := range entries(s.at.Field("ulimits")) {
		limit := s.app.Child("rlimits", document.Map, s.at.Field("ulimits")).Child(e.key, document.Map, e.at)
		soft, hard := ulimit(e.at)
		limit.Set("soft", rlimitValue(e.at, soft))
		limit.Set("hard", rlimitValue(e.at, hard))
	}
}

// quantity spells an amount as a native manifest would.
func quantity(resource string, amount float64) string {
	const mebibyte = 1 << 20
	switch {
	case resource == "cpu":
		return strconv.FormatFloat(max(math.Round(amount*1000), 1), 'f', 0, 64) + "m"
	case resource == "memory" && math.Mod(amount, mebibyte) == 0:
		return strconv.FormatFloat(amount/mebibyte, 'f', 0, 64) + "Mi"
	default:
		return strconv.FormatFloat(amount, 'f', 0, 64)
	}
}

// ulimit reads one number, or a map of two.
func ulimit(at document.Place) (soft, hard int) {
	if at.IsMap() {
		return integer(at.Field("soft")), integer(at.Field("hard"))
	}
	return integer(at), integer(at)
}

func rlimitValue(at document.Place, value int) *document.Node {
	if value < 0 {
		return at.Made(document.String, "unlimited")
	}
	return at.Made(document.Number, strconv.Itoa(value))
}
