# The builder runs natively and cross-compiles, so no platform needs emulation.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
    go build -ldflags "-s -w -X main.version=$VERSION" -o /out/ ./cmd/kube-vip-balancer ./cmd/kube-vip-balancer-agent

FROM scratch
ARG VERSION=dev
LABEL org.opencontainers.image.title=kube-vip-balancer org.opencontainers.image.version=$VERSION
# For the companions, which talk to Consul, Kafka and OpenStack.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/kube-vip-balancer"]
