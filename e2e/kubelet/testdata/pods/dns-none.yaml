# With dnsPolicy None, resolv.conf holds only dnsConfig.
apiVersion: v1
kind: Pod
metadata:
  name: dns-none
spec:
  restartPolicy: Never
  dnsPolicy: None
  dnsConfig:
    nameservers: [192.0.2.1, 192.0.2.2]
    searches: [a.test, b.test]
    options: [{name: ndots, value: '3'}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'grep -v "^#" /etc/resolv.conf | sort']
