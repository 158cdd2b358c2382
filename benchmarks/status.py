"""The status page of a large gateway over a slow link: python -m benchmarks.status [SENSORS]

A real gateway runs 1 s sensors on five times as many simulated tags, with an hour in its record. Chromium is
held to 128 kbit/s and 150 ms.
"""

import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.record import fill, site
from tests.peers import free_port
from tests.peers.browser import open_page
from tests.peers.mosquitto import Mosquitto
from tests.peers.opcua import OpcuaServer

LINK = {"offline": False, "latency": 150, "downloadThroughput": 16_000, "uploadThroughput": 16_000}
WATCHED = 30


def share_of_core(process, wait):
    began, cpu = time.monotonic(), sum(process.cpu_times()[:2])
    wait()
    return (sum(process.cpu_times()[:2]) - cpu) / (time.monotonic() - began)


def watch(page, url, process):
    link = page.context.new_cdp_session(page)
    link.send("Network.enable")
    link.send("Network.emulateNetworkConditions", LINK)
    began = time.monotonic()
    page.goto(url)
    page.wait_for_selector(".sensor")
    print(f"Values after {time.monotonic() - began:.1f} s")
    page.wait_for_function("() => !document.querySelector('.sensor:not(:has(polyline))')")
    print(f"Every trend after {time.monotonic() - began:.1f} s")
    headings = []

    def look():
        for _ in range(4 * WATCHED):
            page.wait_for_timeout(250)
            headings.append(page.inner_text("#health"))

    print(f"Watched: {share_of_core(process, look):.1%} of a core")
    print(f"Read as dead in {headings.count('No contact')} of {len(headings)} looks")
    for name, fault in [("frozen", signal.SIGSTOP), ("killed", signal.SIGKILL)]:
        page.wait_for_selector("body:not(.lost)")
        process.send_signal(fault)
        began = time.monotonic()
        page.wait_for_selector("body.lost")
        print(f"A {name} gateway reads as dead after {time.monotonic() - began:.1f} s")
        process.send_signal(signal.SIGCONT)
    page.complaints.clear()


def main(sensors):
    tags = {f"t{n}": 100 for n in range(5 * sensors)}
    with tempfile.TemporaryDirectory() as name:
        folder, listen = Path(name), f"127.0.0.1:{free_port()}"
        with OpcuaServer(folder, tags) as server, Mosquitto(folder) as broker:
            gateway = site(folder, sensors, len(tags), 1, server.endpoint, broker.url)
            fill(gateway, 3600, lot=50)[0].journal.close()
            gateway.config["status"]["listen"] = listen
            gateway.write()
            with gateway:
                gateway.logged("Receiving")
                time.sleep(5)
                process = psutil.Process(gateway.process.pid)
                print(f"Unwatched: {share_of_core(process, lambda: time.sleep(WATCHED)):.1%} of a core")
                with open_page(f"http://{listen}/page.css") as page:
                    watch(page, f"http://{listen}/", process)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
