# Which groups of the image a user gets, by how the user is named.
apiVersion: v1
kind: Pod
metadata:
  name: security-groups-of-image
spec:
  restartPolicy: Never
  securityContext: {supplementalGroups: [5000, 2000], fsGroup: 4000}
  containers:
  - name: root
    image: localhost/busybox:1
    command: &show [sh, -c, 'grep -E "^(Uid|Gid|Groups)" /proc/self/status; echo "$HOME"']
  - name: by-name
    image: localhost/configured:1
    command: *show
  - name: by-number
    image: localhost/busybox:1
    securityContext: {runAsUser: 1000, runAsGroup: 7}
    command: *show
  - name: unknown
    image: localhost/busybox:1
    securityContext: {runAsUser: 4321}
    command: *show
