# hostAliases come after the usual entries of /etc/hosts, and the node's own are absent.
apiVersion: v1
kind: Pod
metadata:
  name: host-aliases
spec:
  restartPolicy: Never
  hostAliases:
  - {ip: 192.0.2.10, hostnames: [db.test, db]}
  - {ip: '2001:db8::1', hostnames: [six.test]}
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, "awk '/^(192|2001|127.0.0.1.localhost)/ { print $1, $2, $3 }' /etc/hosts"]
