// Reads each key given on stdin through the documented example, and prints its data. A load prints
// "load", and takes its row from the next line.
import { createInterface } from 'node:readline'
import Redis from 'ioredis'
import { readThrough } from './read-through.mjs'

const redis = new Redis(process.argv[2])
const get = readThrough(redis, process.argv[3])
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]()
for await (const key of lines) {
  const data = await get(key, async () => {
    console.log('load')
    return JSON.parse((await lines.next()).value)
  }).catch(() => 'failed')
  console.log(JSON.stringify(data))
}
redis.disconnect()
