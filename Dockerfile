# docker build --target cpu -t wardcast .    (the default)
# docker build --target gpu -t wardcast:gpu .
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels /source

FROM ${PYTHON_IMAGE} AS cpu-packages
COPY constraints.txt /wheels/
COPY --from=wheel /wheels /wheels
RUN python -m venv /opt/wardcast \
 && /opt/wardcast/bin/pip install --no-cache-dir -c /wheels/constraints.txt /wheels/*.whl

# The two ONNX Runtime packages write the same files, so one goes before the other comes.
FROM cpu-packages AS gpu-packages
RUN version="$(/opt/wardcast/bin/python -c 'import onnxruntime; print(onnxruntime.__version__)')" \
 && /opt/wardcast/bin/pip uninstall --yes onnxruntime \
 && /opt/wardcast/bin/pip install --no-cache-dir -c /wheels/constraints.txt "onnxruntime-gpu[cuda,cudnn]==$version"

FROM ${PYTHON_IMAGE} AS runtime
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin wardcast \
 && install --directory --owner wardcast --group wardcast --mode 700 /data
ENV PATH=/opt/wardcast/bin:$PATH \
    WARDCAST_DATABASE_URL=sqlite:////data/wardcast.db
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# Plain HTTP on the default port: replace it if the service is given --port or --tls-cert.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/health/ready', trust_env=False).raise_for_status()"]
ENTRYPOINT ["wardcast"]
# There is no default model: set WARDCAST_MODEL.
CMD ["serve", "--host", "0.0.0.0"]

FROM runtime AS gpu
COPY --from=gpu-packages /opt/wardcast /opt/wardcast
ENV WARDCAST_DEVICE=cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=cpu-packages /opt/wardcast /opt/wardcast
