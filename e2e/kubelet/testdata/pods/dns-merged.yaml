# Otherwise dnsConfig is merged into the node's settings.
apiVersion: v1
kind: Pod
metadata:
  name: dns-merged
spec:
  restartPolicy: Never
  dnsPolicy: Default
  dnsConfig:
    nameservers: [192.0.2.1]
    searches: [a.test, node.test]
    options: [{name: ndots, value: '5'}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'for key in nameserver search options; do grep ^$key /etc/resolv.conf; done']
