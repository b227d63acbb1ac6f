// A read-through cache of unstale's entries, on the scripts that the Go client uses.
import { randomBytes } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'

const LEASE = 5000
const TTL = 30 * 60 * 1000
const MISSING_TTL = 5 * 60 * 1000

// redis is an ioredis client, and folder holds a copy of client/shared/cache/lua. The result is
// get(key, load), where load reads the primary and returns the row that key names, or null.
export function readThrough(redis, folder) {
  const source = (name) => readFileSync(`${folder}/${name}.lua`, 'utf8')
  for (const name of ['acquire', 'publish', 'release']) {
    redis.defineCommand(`unstale_${name}`, { numberOfKeys: 1, lua: source('prelude') + source(name) })
  }

  async function fill(key, fence, load) {
    try {
      const data = await load() // only after the claim, so that a later change voids this value
      const ttl = Math.round((data === null ? MISSING_TTL : TTL) * (1 - Math.random() / 10))
      await redis.unstale_publish(key, LEASE, 1, ttl, JSON.stringify({ fence: `${fence}.`, data }))
      return data
    } catch (error) {
      await redis.unstale_release(key, fence)
      throw error
    }
  }

  return async function get(key, load) {
    for (const deadline = Date.now() + 2 * LEASE; Date.now() < deadline; await sleep(20)) {
      const nonce = randomBytes(6).toString('hex').slice(1)
      const [state, fence, value] = await redis.unstale_acquire(key, nonce, LEASE, '')
      if (state === 'hit') return JSON.parse(value).data
      if (state === 'claimed') return fill(key, fence, load)
      if (state !== 'busy') break
    }
    return load()
  }
}
