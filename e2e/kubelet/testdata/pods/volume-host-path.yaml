# hostPath for things that exist. host.sh makes them.
apiVersion: v1
kind: Pod
metadata:
  name: volume-host-path
spec:
  restartPolicy: Never
  volumes:
  - {name: dir, hostPath: {path: /var/opt/host/dir, type: Directory}}
  - {name: file, hostPath: {path: /var/opt/host/file, type: File}}
  - {name: link, hostPath: {path: /var/opt/host/link}}
  - {name: device, hostPath: {path: /dev/zero, type: CharDevice}}
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'cat /dir/top /etc/motd /link/sub/deep; head -c 3 /zero | od -An -tx1; echo >/etc/motd']
    volumeMounts:
    - {name: dir, mountPath: /dir}
    - {name: file, mountPath: /etc/motd, readOnly: true}
    - {name: link, mountPath: /link}
    - {name: device, mountPath: /zero}
