# Two images from one binary:
#
#     docker build --target scheduler --tag tunefleet-scheduler:VERSION .
#     docker build --target measurer --tag tunefleet-measurer:VERSION .

# What both images stand on: Debian or Ubuntu, with a C library no older than RUST_IMAGE's.
ARG BASE_IMAGE=debian:bookworm-slim
ARG RUST_IMAGE=rust:1-bookworm
# Only fetches NVIDIA's packages. Neither image holds Python.
ARG PYTHON_IMAGE=python:3.13-slim-bookworm

FROM ${RUST_IMAGE} AS binary
# To skip compiling, put a binary in dist/ and name it here, such as dist/tunefleet.
ARG PREBUILT=
WORKDIR /source
COPY . .
RUN if [ -z "$PREBUILT" ]; then cargo build --release --locked --package tunefleet; fi \
    && install -m 755 "${PREBUILT:-target/release/tunefleet}" /tunefleet

FROM ${BASE_IMAGE} AS common
# The certificates are for amqps:// and rediss://.
RUN if [ ! -s /etc/ssl/certs/ca-certificates.crt ]; then \
      apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*; \
    fi
ENV HOME=/tmp
WORKDIR /tmp
ENTRYPOINT ["tunefleet"]

FROM common AS scheduler
COPY --from=binary /tunefleet /usr/local/bin/
USER 65532:65532
EXPOSE 7460
CMD ["serve", "--listen", "0.0.0.0:7460"]

FROM common AS compilers
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*

FROM ${PYTHON_IMAGE} AS cuda
ARG CUDA_VERSION=12.9
RUN python3 -m pip install --no-cache-dir --no-compile --only-binary :all: --target /packages \
      "nvidia-cuda-nvrtc-cu12==$CUDA_VERSION.*" "nvidia-cuda-runtime-cu12==$CUDA_VERSION.*" \
      "nvidia-cuda-cccl-cu12==$CUDA_VERSION.*" "nvidia-cuda-nvcc-cu12==$CUDA_VERSION.*" \
    && mkdir -p /cuda/include /cuda/lib64 /cuda/licenses \
    && cp -r /packages/nvidia/*/include/. /cuda/include/ \
    && rm -f /packages/nvidia/cuda_nvrtc/lib/*.alt.* \
    && mv /packages/nvidia/cuda_nvrtc/lib/libnvrtc* /cuda/lib64/ \
    && mv /packages/*.dist-info /cuda/licenses/ \
    && rm -r /packages

FROM compilers AS measurer
COPY --from=cuda /cuda /usr/local/cuda
COPY --from=binary /tunefleet /usr/local/bin/
# The driver comes from the host. Some clusters mount it under /usr/local/nvidia.
ENV CUDA_HOME=/usr/local/cuda \
    LD_LIBRARY_PATH=/usr/local/cuda/lib64:/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65532:65532
EXPOSE 7461
CMD ["measurer", "--listen", "0.0.0.0:7461"]
