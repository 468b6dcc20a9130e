package policy

import (
	"path"
	"strings"
	"time"
)

// daemonWindow is how soon after its start an app must succeed for a process that it leaves to be taken for a daemon.
const daemonWindow = 10 * time.Second

// adviseForeground explains the end of an app that has put itself in the background.
func (a *app) adviseForeground() {
	exit := &a.run.exit
	if a.run.stop.asked || exit.Code != 0 || exit.uptime() > daemonWindow || a.pod.attached.app == a ||
		a.spec.Lifecycle.PostStart != nil {
		return
	}
	how := "have it stay in the foreground, as with nginx -g 'daemon off;', or `exec` it in a script"
	if argv := a.spec.Argv(); len(argv) > 0 && foregroundOption(argv[0]) != "" {
		how = "add " + foregroundOption(argv[0]) + " to keep it in the foreground"
	}
	exit.Detail, exit.daemonised = "it left a process running, which is killed; if it is a daemon, "+how, true
}

// foregroundOption gives the option that keeps a well-known server from daemonising, or "".
func foregroundOption(program string) string {
	// A version may follow the name, as in php-fpm8.2.
	switch strings.TrimRight(path.Base(program), "0123456789.") {
	case "nginx":
		return `-g "daemon off;"`
	case "apache", "apachectl", "apache2ctl", "httpd":
		return "-DFOREGROUND"
	case "php-fpm":
		return "--nodaemonize"
	case "redis-server", "valkey-server":
		return "--daemonize no"
	case "sshd", "lighttpd":
		return "-D"
	case "cron":
		return "-f"
	case "rsyslogd", "supervisord":
		return "-n"
	case "haproxy":
		return "-db"
	case "dnsmasq":
		return "--keep-in-foreground"
	default:
		return ""
	}
}
