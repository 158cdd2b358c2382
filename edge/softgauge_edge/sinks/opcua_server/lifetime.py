"""The end of a subscription whose client stopped asking, as over a long link cut (OPC 10000-4, 5.14.1.1).

asyncua would forget it in silence, and a client that came back would go on showing its last values as good.
Here it loses its items, and stays until it can answer a Publish request with Bad_Timeout.
"""

import math
from typing import Any

from asyncua import ua


def announce_timeout(subscription: Any) -> None:
    publish = subscription.publish_results

    async def publish_or_time_out(request: Any = None) -> bool:
        """True if a request was answered."""
        if subscription._publish_cycles_count <= subscription.data.RevisedLifetimeCount:
            return await publish(request)
        subscription._publish_cycles_count = math.inf  # A longer lifetime must not revive it without items.
        subscription.monitored_item_srv.delete_all_monitored_items()
        request = request or subscription.pub_request_callback(subscription.data.SubscriptionId)
        if request is None:
            return False
        subscription._closing = True
        subscription.delete_callback()
        await subscription.pub_result_callback(_timeout(subscription), request)
        return True

    subscription.publish_results = publish_or_time_out


def _timeout(subscription: Any) -> ua.PublishResult:
    notice = ua.StatusChangeNotification(Status=ua.StatusCode(ua.StatusCodes.BadTimeout))
    message = ua.NotificationMessage(SequenceNumber=subscription._notification_seq, NotificationData=[notice])
    return ua.PublishResult(SubscriptionId=subscription.data.SubscriptionId, NotificationMessage=message)
