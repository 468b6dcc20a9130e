package unisolated

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"podinit/oci/internal/task"
)

// A login is the account of an app that runs as another user than podinit.
type login struct {
	// name is empty for a user id that has no account.
	name, home string
}

// personalVariables name a user, or lead to that user's session or credentials.
var personalVariables = []string{
	"HOME", "USER", "LOGNAME", "USERNAME", "LNAME", "MAIL", "SHELL",
	"XDG_RUNTIME_DIR", "XDG_SESSION_ID", "DBUS_SESSION_BUS_ADDRESS", "XAUTHORITY",
	"SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "KRB5CCNAME",
	"SUDO_USER", "SUDO_UID", "SUDO_GID", "SUDO_HOME", "SUDO_COMMAND", "DOAS_USER",
}

// homeVariables are personal only if they lie in the old user's home. Images also
// set them to a directory that is meant for every user, such as /data.
var homeVariables = []string{
	"XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "GNUPGHOME", "HISTFILE",
}

// replaceIn takes podinit's user out of its environment, and puts this one in.
func (l *login) replaceIn(env []string) []string {
	oldHome, _ := task.LookupEnv(env, "HOME")
	env = slices.DeleteFunc(env, func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		inOldHome := slices.Contains(homeVariables, name) && isWithin(value, oldHome)
		return inOldHome || slices.Contains(personalVariables, name)
	})
	env = append(env, "HOME="+l.home)
	if l.name != "" {
		env = append(env, "USER="+l.name, "LOGNAME="+l.name)
	}
	return env
}

// isWithin is false for the home "/", which stands for none.
func isWithin(name, home string) bool {
	return path.IsAbs(home) && strings.HasPrefix(path.Clean(name)+"/", path.Clean(home)+"/")
}

// passesSockets reports whether podinit was itself socket-activated.
func passesSockets() bool { return os.Getenv("LISTEN_PID") == strconv.Itoa(os.Getpid()) }

// environment is podinit's own, under the app's variables. account is nil for an app that keeps podinit's user.
func (a *App) environment(account *login, direct bool) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		// These speak of descriptors that only one process gets, and of a readiness that is the pod's.
		name, _, _ := strings.Cut(variable, "=")
		return name == "LISTEN_PID" ||
			!direct && (name == "LISTEN_FDS" || name == "LISTEN_FDNAMES" || name == "NOTIFY_SOCKET")
	})
	if account != nil {
		inherited = account.replaceIn(inherited)
	}
	inherited = task.WithDefaults(inherited, "PATH="+task.DefaultPath)
	return task.WithDefaults(a.spec.Environ(), task.WithDefaults(a.env, inherited...)...)
}
