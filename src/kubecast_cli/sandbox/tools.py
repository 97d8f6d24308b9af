"""Fetches the programs that a sandbox runs, at pinned versions, into a cache for each user.

An entry of the cache counts only once its mark is there, and is filled under a lock. So a download
that was interrupted starts again, and two that start together become one.
"""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from kubecast.model.errors import KubecastError
from kubecast_cli.sandbox.folder import tail
from kubecast_cli.sandbox.interrupts import uninterrupted

KUBERNETES_VERSION = "1.34.3"
ETCD_VERSION = "3.4.16"
KAFKA_VERSION = "4.2.1"
LOG4J_VERSION = "2.25.3"
JAVA_VERSION = "21"
MAVEN_VERSION = "3.9"
OLDEST_JAVA = 17
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

FETCH_TIMEOUT_S = 1800
PROGRESS_EVERY_S = 10

Progress = Callable[[str], None]


class FetchError(KubecastError):
    """A program is not in the cache, and could not be put there."""


@dataclass(frozen=True, slots=True)
class KafkaTools:
    java: Path
    jars: Path


@dataclass(frozen=True, slots=True)
class Download:
    """A command that fills the folder that it runs in."""

    argv: Sequence[str | Path]
    files: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "kubecast"


def fetch_kubernetes(progress: Progress) -> Path:
    """The folder that holds etcd, kube-apiserver, kube-controller-manager and kubectl."""
    specs = (
        f"kubernetes-server={KUBERNETES_VERSION}",
        f"kubernetes-client={KUBERNETES_VERSION}",
        f"etcd={ETCD_VERSION}",
    )
    name = f"kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}"
    return _from_conda(name, specs, progress) / "bin"


def fetch_kafka(progress: Progress) -> KafkaTools:
    java = _machine_java() or _fetch_java(progress)

    def download(_: Path) -> Download:
        maven = shutil.which("mvn") or _fetch_maven(progress)
        options = ("--batch-mode", "--quiet", "-DincludeScope=runtime", "-DoutputDirectory=libs")
        return Download(
            (maven, *options, COPY_DEPENDENCIES),
            files={"pom.xml": _pom()},
            env={"JAVA_HOME": str(_java_home(java))},
        )

    return KafkaTools(java, cached(f"kafka-{KAFKA_VERSION}", download, progress) / "libs")


def cached(name: str, download: Callable[[Path], Download], progress: Progress) -> Path:
    """The cache's entry of that name, which `download` says how to fill if it is not there."""
    entry = cache_folder() / name
    mark = entry / ".complete"
    if mark.exists():
        return entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with entry.with_name(f"{name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                progress(f"Waiting for another process that fetches {name}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not mark.exists():
                _fill(entry, download(entry), lock.fileno(), progress)
                mark.touch()
    except OSError as error:
        raise FetchError(f"cannot fetch {name} into {entry.parent}: {error}") from None
    return entry


def _fill(entry: Path, download: Download, lock: int, progress: Progress) -> None:
    progress(f"Fetching {entry.name} into {entry.parent} (only this once)")
    shutil.rmtree(entry, ignore_errors=True)
    entry.mkdir()
    for name, text in download.files.items():
        (entry / name).write_text(text)
    log = entry.with_name(f"{entry.name}.log")
    child = None
    try:
        with log.open("w") as output, uninterrupted():
            child = subprocess.Popen(
                download.argv,
                cwd=entry,
                env={**os.environ, **download.env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                pass_fds=[lock],  # should we be killed, the lock lasts as long as the download
            )
        if _wait_aloud(child, entry.name, progress) != 0:
            raise FetchError(f"cannot fetch {entry.name}. {tail(log)}")
    finally:
        if child and child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()


def _wait_aloud(child: subprocess.Popen[bytes], name: str, progress: Progress) -> int:
    began = time.monotonic()
    while time.monotonic() - began < FETCH_TIMEOUT_S:
        with suppress(subprocess.TimeoutExpired):
            return child.wait(PROGRESS_EVERY_S)
        progress(f"Still fetching {name} ({time.monotonic() - began:.0f} s)")
    raise FetchError(f"cannot fetch {name}: not done after {FETCH_TIMEOUT_S} s")


def _from_conda(name: str, specs: Sequence[str], progress: Progress) -> Path:
    installer = (sys.executable, "-m", "kubecast_cli.sandbox.conda")
    return cached(name, lambda entry: Download((*installer, entry, *specs)), progress)


def _fetch_java(progress: Progress) -> Path:
    prefix = _from_conda(f"openjdk-{JAVA_VERSION}", [f"openjdk={JAVA_VERSION}"], progress)
    return prefix / "bin" / "java"


def _fetch_maven(progress: Progress) -> Path:
    specs = [f"maven={MAVEN_VERSION}", f"openjdk={JAVA_VERSION}"]
    return _from_conda(f"maven-{MAVEN_VERSION}", specs, progress) / "bin" / "mvn"


def _machine_java() -> Path | None:
    home = os.environ.get("JAVA_HOME")
    for java in (home and shutil.which("java", path=Path(home, "bin")), shutil.which("java")):
        version = _java_property(Path(java), "java.specification.version") if java else ""
        # Java 8 calls itself 1.8.
        if java and version.isdigit() and int(version) >= OLDEST_JAVA:
            return Path(java).absolute()
    return None


def _java_home(java: Path) -> Path:
    """Asked of Java itself, because what is on the PATH may be a version manager's shim."""
    return Path(_java_property(java, "java.home"))


def _java_property(java: Path, name: str) -> str:
    try:
        argv = (str(java), "-XshowSettings:properties", "-version")
        shown = subprocess.run(argv, capture_output=True, timeout=60, check=False).stderr
    except (OSError, subprocess.TimeoutExpired):
        return ""
    found = re.search(rf"^\s*{re.escape(name)} = (.*)$", os.fsdecode(shown), re.MULTILINE)
    return found[1] if found else ""


def _pom() -> str:
    artifacts = (
        ("org.apache.kafka", "kafka_2.13", KAFKA_VERSION),
        # Without a log binding, Kafka fails without a word.
        ("org.apache.logging.log4j", "log4j-slf4j-impl", LOG4J_VERSION),
        ("org.apache.logging.log4j", "log4j-core", LOG4J_VERSION),
    )
    names = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
    dependencies = "".join(f"<dependency>{names.format(*a)}</dependency>" for a in artifacts)
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{names.format('io.kubecast', 'sandbox', 1)}"
        f"<dependencies>{dependencies}</dependencies></project>\n"
    )
