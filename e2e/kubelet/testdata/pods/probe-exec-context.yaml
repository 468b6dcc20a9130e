# An exec probe has its container's user, environment and directory, and its words are expanded.
apiVersion: v1
kind: Pod
metadata:
  name: probe-exec-context
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    env: [{name: MODE, value: deep}]
    workingDir: /home/app
    securityContext: {runAsUser: 1000}
    command: [sh, -c, 'until [ -e /tmp/seen ]; do sleep 0.1; done; cat /tmp/seen']
    readinessProbe:
      exec:
        command: [sh, -c, 'echo unheard; echo "$1 $MODE $PWD $HOME $(id)" >/tmp/new; mv /tmp/new /tmp/seen', sh, $(MODE)]
      periodSeconds: 1
