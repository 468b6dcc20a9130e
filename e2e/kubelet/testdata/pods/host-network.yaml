# With the node's network, a pod has the node's name and hosts file.
apiVersion: v1
kind: Pod
metadata:
  name: host-network
spec:
  restartPolicy: Never
  hostNetwork: true
  hostAliases: [{ip: 192.0.2.10, hostnames: [db]}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, "hostname; echo $HOSTNAME; awk '/^192/ { print $1, $2 }' /etc/hosts"]
