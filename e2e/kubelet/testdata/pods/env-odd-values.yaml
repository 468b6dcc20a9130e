# Names and values reach the process unchanged.
apiVersion: v1
kind: Pod
metadata:
  name: env-odd-values
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    env:
    - {name: odd.name-1, value: a=b}
    - {name: odd_lines, value: "one\ntwo"}
    - {name: odd_spaces, value: '  padded  '}
    - {name: odd_text, value: 'naïve "quoted" \n'}
    command: [sh, -c, 'tr "\n\0" "|\n" </proc/1/environ | grep ^odd | sort | sed "s/.*/[&]/"']
