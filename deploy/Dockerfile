# From the repository's root: docker build -f deploy/Dockerfile --build-arg VERSION=v1.0.0 -t unstale .
FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
ENV CGO_ENABLED=0 GOTOOLCHAIN=auto
WORKDIR /src
COPY go.mod go.sum ./
COPY client/go.mod client/
COPY client/gormplugin/go.mod client/gormplugin/
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH go build -tags nomsgpack -trimpath \
    -ldflags "-s -w -X github.com/unstale/unstale/internal/app.version=$VERSION" -o /unstale ./cmd/unstale \
    && mkdir /data

# There is no temporal command here, so the config must name temporal.address.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /unstale /usr/bin/unstale
COPY --from=build --chown=65532:65532 /data /var/lib/unstale
USER 65532:65532
WORKDIR /var/lib/unstale
ENV UNSTALE_CONFIG=/etc/unstale/unstale.yaml
EXPOSE 8080
ENTRYPOINT ["/usr/bin/unstale"]
CMD ["serve", "--log-json"]
