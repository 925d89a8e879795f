import { BadRequestException, type PipeTransform } from '@nestjs/common';

/** Takes the item out of a body like `{ "item": "tea" }`. */
export class ItemPipe implements PipeTransform {
  transform(body: { item?: unknown } | undefined): string {
    if (typeof body?.item === 'string' && body.item !== '') return body.item;
    throw new BadRequestException('Send JSON like {"item": "tea"}.');
  }
}
