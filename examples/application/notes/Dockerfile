FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -o /notes .

FROM busybox:1.37
ARG VERSION=1
ENV VERSION=$VERSION
COPY --from=build /notes /bin/notes
USER 65534
CMD ["notes", "serve"]
