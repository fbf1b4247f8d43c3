FROM python:3.14-slim AS build
RUN python -m venv /opt/bayesd
COPY . /source
RUN /opt/bayesd/bin/pip install --no-cache-dir /source

FROM python:3.14-slim
RUN useradd --uid 10001 --create-home bayesd \
    && install --directory --owner bayesd --mode 700 /var/lib/bayesd /var/cache/bayesd
COPY --from=build /opt/bayesd /opt/bayesd
ENV PATH=/opt/bayesd/bin:$PATH \
    BAYESD_HOST=0.0.0.0 \
    BAYESD_DATA_DIR=/var/lib/bayesd \
    BAYESD_KERNEL_CACHE_DIR=/var/cache/bayesd
USER 10001
# The cache fits the CPU that builds the image. On another model, the first start compiles again.
RUN ["bayesd", "warm-up"]
VOLUME /var/lib/bayesd
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=2m \
    CMD ["python", "-c", "import os, urllib.request; urllib.request.urlopen(f\"http://127.0.0.1:{os.getenv('BAYESD_PORT', 8000)}/ready\", timeout=5)"]
ENTRYPOINT ["bayesd"]
CMD ["serve"]
