import { CmId } from "../verbs/cm-id.js";
import { openDeviceToward } from "../verbs/device.js";
import { abortable } from "./abort.js";
import { Channel } from "./channel.js";
import { Connection } from "./connection.js";
import { type ConnectOptions, toSettings } from "./options.js";
import { Placement } from "./placement.js";
import { parseUrl, resolveUrl } from "./url.js";

/**
 * Connects to a listener, ours or any that uses rdma_cm, at a URL such as `roce://10.0.0.2:7471`. Rejects with
 * ERR_RDMA_REJECTED if the peer says no, and with ERR_RDMA_UNREACHABLE if it says nothing for 20 s.
 * The signal is for the wait alone: it has no hold on the connection.
 */
export async function connect(url: string | URL, options: ConnectOptions = {}): Promise<Connection> {
  const target = parseUrl(url, 1);
  const settings = toSettings("connect", options);
  const placement = new Placement(target.transport, options);
  const { privateData, retryCount, signal } = options;
  const remote = await resolveUrl(target, placement.address, signal);
  const home = await placement.createHome((deviceOptions) => openDeviceToward(remote.address, deviceOptions));
  let id: CmId | undefined;
  try {
    id = CmId.create(home.pd.device);
    await abortable(id.resolve(remote), signal);
    const channel = new Channel(id, home, settings);
    await channel.handshake(() => channel.id.connect({ ...settings, privateData, retryCount }), signal);
    return new Connection(channel);
  } catch (error) {
    id?.close();
    await home.release();
    throw error;
  }
}
