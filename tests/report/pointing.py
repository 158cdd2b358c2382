"""The mouse on a trend, at shares of its time axis."""


def point(page, selector, share):
    trend = page.locator(selector).first
    trend.scroll_into_view_if_needed()
    box = trend.bounding_box()
    left, right = page.evaluate("[MARGIN.l, MARGIN.r]")
    page.mouse.move(box["x"] + left + share * (box["width"] - left - right), box["y"] + box["height"] / 2)


def drag(page, selector, start, end):
    point(page, selector, start)
    page.mouse.down()
    point(page, selector, end)
    page.mouse.up()
